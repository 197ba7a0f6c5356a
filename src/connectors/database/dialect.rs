//! Where the SQL of the three kinds of database differs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
    /// MariaDB too.
    Mysql,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Sqlite, Self::Mysql];

    /// `name` as an identifier, whatever is in it.
    pub fn quote(self, name: &str) -> String {
        match self {
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
            // In double quotes, SQLite takes a name that it does not know as text.
            Self::Sqlite | Self::Mysql => format!("`{}`", name.replace('`', "``")),
        }
    }

    /// What starts a transaction that will write.
    pub fn begin(self) -> &'static str {
        match self {
            // One that starts as a reader cannot wait for the lock later.
            Self::Sqlite => "BEGIN IMMEDIATE",
            Self::Postgres | Self::Mysql => "BEGIN",
        }
    }

    /// What starts a transaction whose statements all see the same rows.
    pub fn begin_snapshot(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN",
            Self::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ",
            Self::Mysql => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN",
        }
    }
}

/// `items` with `separator` between them.
pub(super) fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(items).join(separator)
}
