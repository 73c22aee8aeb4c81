//! What the stores and the inbox need from SQLite and Postgres.
