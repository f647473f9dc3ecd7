"""From a table to arrays: column types, encoding, missing values and scaling."""
