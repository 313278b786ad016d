"""The SQLite database. No other package contains SQL or imports `sqlite3`.

`database` opens connections and applies `migrations/`, which define the tables. `documents` defines the JSON inside
them. Each other module holds the queries of one group of tables, as functions of an open connection `db`.
"""
