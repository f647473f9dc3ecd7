"""Files and frames in, and files out: formats, headers, numbers, dates and atomic writes."""
