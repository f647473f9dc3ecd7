"""Tables in and out: files and arrays, what each column means, and how its cells become a `Dataset`."""
