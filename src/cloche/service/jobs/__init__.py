"""Jobs, their worker processes and their scheduler. A job reads the database and returns a result; it never writes."""
