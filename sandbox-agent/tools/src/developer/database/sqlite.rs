//! SQLite. It runs inside the agent, so it is bounded in memory, and opens only files that the call may use.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Instant;

use agentws_sandbox_core::prelude::*;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection, OpenFlags, ffi, params_from_iter};

use super::table::{Cell, MAX_RAW_ROW_BYTES, Query, Table, UNCOMMITTED};

/// For all connections together, the notes' included, since SQLite has no limit for one.
const MAX_HEAP_BYTES: u64 = 512 << 20;
/// These reach beyond their own connection. A mapped file that is then cut short would end the agent.
const PROCESS_PRAGMAS: &[&str] =
    &["hard_heap_limit", "soft_heap_limit", "temp_store_directory", "data_store_directory", "mmap_size"];
/// The names of databases that are no file.
const TEMPORARY: &[&str] = &["", ":memory:"];
const STEPS_BETWEEN_CHECKS: i32 = 10_000;

pub(super) async fn run(query: Query, context: &Context) -> Result<Table, Failure> {
    // A task that is stopped drops this, which is how its thread learns of that.
    let wanted = Arc::new(());
    let is_wanted = Arc::downgrade(&wanted);
    let run = move |context: &Context| {
        let script = Script::read(&query.sql, context)?;
        let path = &query.target;
        if !TEMPORARY.contains(&path.as_str()) && !Path::new(path).exists() && !script.has("CREATE") {
            bail!(NotFound, "there is no file {path}. Check `database`; only a CREATE statement makes one.");
        }
        let deadline = Instant::now() + query.timeout;
        let failed = |error: rusqlite::Error| match error {
            _ if Instant::now() > deadline => failure!("it ran for longer than `timeout_seconds`."),
            rusqlite::Error::SqlInputError { msg, .. } => failure!("{msg}."),
            other => failure!("{other}."),
        };
        let connection = open(path, deadline, is_wanted, context.clone()).map_err(failed)?;
        let table = script.run(&connection, &query).map_err(failed)?;
        if connection.is_autocommit() { Ok(table) } else { Err(Failure::new(UNCOMMITTED)) }
    };
    context.blocking(run).await
}

fn open(path: &str, deadline: Instant, is_wanted: Weak<()>, context: Context) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(path, OpenFlags::default() | OpenFlags::SQLITE_OPEN_NOFOLLOW)?;
    // Foreign keys are off in SQLite as other programs have it.
    connection.execute_batch(&format!("PRAGMA hard_heap_limit = {MAX_HEAP_BYTES}; PRAGMA foreign_keys = OFF"))?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_RAW_ROW_BYTES)?;
    let must_stop = move || Instant::now() > deadline || is_wanted.strong_count() == 0;
    connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(must_stop))?;
    connection.authorizer(Some(move |asked: AuthContext| {
        let is_allowed = match asked.action {
            // VACUUM INTO attaches its file too.
            AuthAction::Attach { filename } => {
                let is_resolved = |place: Place| place.path() == Path::new(filename);
                TEMPORARY.contains(&filename) || context.resolve(filename).is_ok_and(is_resolved)
            }
            // A name that is computed cannot be checked.
            AuthAction::Unknown { code, .. } => code != ffi::SQLITE_ATTACH,
            AuthAction::Pragma { pragma_name, .. } => !PROCESS_PRAGMAS.contains(&&*pragma_name.to_lowercase()),
            // It takes a bound value as a pointer.
            AuthAction::Function { function_name } => !function_name.eq_ignore_ascii_case("fts3_tokenizer"),
            _ => true,
        };
        if is_allowed { Authorization::Allow } else { Authorization::Deny }
    }))?;
    Ok(connection)
}

#[derive(Default)]
struct Script {
    sql: String,
    /// The first word of each statement, in capitals.
    verbs: Vec<String>,
}

impl Script {
    /// Resolves the file that an ATTACH or a VACUUM names, since SQLite would start it at the agent's own folder.
    fn read(mut rest: &str, context: &Context) -> Result<Self, Failure> {
        let mut script = Self::default();
        let mut awaits_verb = true;
        let mut awaits_file = false;
        while !rest.is_empty() {
            let mut token = rest.split_at(token_length(rest)).0.to_owned();
            rest = &rest[token.len()..];
            if token == ";" {
                awaits_verb = true;
            } else if awaits_verb && token.starts_with(char::is_alphabetic) {
                let verb = token.to_uppercase();
                awaits_verb = false;
                awaits_file = verb == "ATTACH" || verb == "VACUUM";
                script.verbs.push(verb);
            } else if token.starts_with('\'') && std::mem::take(&mut awaits_file) {
                let name = token.trim_matches('\'').replace("''", "'");
                if !TEMPORARY.contains(&name.as_str()) {
                    token = format!("'{}'", context.resolve(&name)?.path().to_string_lossy().replace('\'', "''"));
                }
            }
            script.sql += &token;
        }
        Ok(script)
    }

    fn has(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }

    fn run(&self, connection: &Connection, query: &Query) -> rusqlite::Result<Table> {
        if self.verbs.len() > 1 && !self.has("BEGIN") && !self.has("VACUUM") {
            connection.execute_batch("BEGIN")?;
        }
        let mut table = Table::default();
        let mut statements = Batch::new(connection, &self.sql);
        while let Some(mut statement) = statements.next()? {
            table = Table::new(statement.column_names().map(str::to_owned).collect());
            let mut rows = statement.query(params_from_iter(&query.parameters))?;
            while !table.is_full
                && let Some(row) = rows.next()?
            {
                let cells = (0..table.columns.len()).map(|column| row.get_ref(column).map(cell));
                table.add(cells.collect::<Result<_, _>>()?, query);
            }
        }
        let changes_rows =
            matches!(self.verbs.last().map(String::as_str), Some("INSERT" | "UPDATE" | "DELETE" | "REPLACE"));
        table.rows_affected = (changes_rows && !table.is_full).then(|| connection.changes());
        if !self.has("BEGIN") && !connection.is_autocommit() {
            connection.execute_batch("COMMIT")?;
        }
        Ok(table)
    }
}

/// Of the comment, quoted text, word or single character that `sql` starts with.
fn token_length(sql: &str) -> usize {
    const PAIRS: &[(&str, &str)] = &[("--", "\n"), ("/*", "*/"), ("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]")];
    let Some((open, close)) = PAIRS.iter().find(|(open, _)| sql.starts_with(open)) else {
        let word = sql.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(sql.len());
        return word.max(sql.ceil_char_boundary(1));
    };
    let mut end = 0;
    // A doubled quote stands for itself.
    while end == 0 || (open == close && sql[end..].starts_with(open)) {
        let inside = end + open.len();
        end = sql[inside..].find(close).map_or(sql.len(), |length| inside + length + close.len());
    }
    end
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Json(Value::Null),
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Float(number),
        ValueRef::Text(bytes) => Cell::Text(bytes),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes),
    }
}
