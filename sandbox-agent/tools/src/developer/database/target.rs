//! PostgreSQL's connection strings, read as libpq reads them. tokio-postgres would add a port to each host of a URL.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

pub(super) type Pairs = BTreeMap<String, String>;

/// A URL, `key=value` pairs, or a database's name. A later value replaces an earlier one.
pub(super) fn parse(target: &str) -> Option<Pairs> {
    let mut pairs = match target.strip_prefix("postgres://").or(target.strip_prefix("postgresql://")) {
        Some(rest) => from_url(rest)?,
        None if target.contains('=') => from_words(target)?,
        None => [("dbname".to_owned(), target.to_owned())].into(),
    };
    pairs.retain(|_, value| !value.is_empty());
    Some(pairs)
}

fn from_url(url: &str) -> Option<Pairs> {
    let at = url.split('/').next()?.rfind('@');
    let (account, rest) = at.map_or(("", url), |at| (&url[..at], &url[at + 1..]));
    let (user, password) = split(account, ':');
    let (rest, query) = split(rest, '?');
    let (servers, dbname) = split(rest, '/');
    let server = |text| match str::strip_prefix(text, '[') {
        Some(bracketed) => bracketed.split_once(']').map(|(host, port)| (host, port.trim_start_matches(':'))),
        None => Some(split(text, ':')),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(server).collect::<Option<_>>()?;
    let [host, port] = [hosts, ports].map(|list| list.join(","));
    let named = [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)];
    let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| split(pair, '='));
    named.into_iter().chain(query).map(|(key, value)| Some((decode(key)?, decode(value)?))).collect()
}

fn split(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn decode(text: &str) -> Option<String> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| hex::decode(digits).is_ok());
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
}

fn from_words(mut rest: &str) -> Option<Pairs> {
    let mut pairs = Pairs::new();
    while !rest.trim().is_empty() {
        let (key, after) = rest.split_once('=')?;
        let is_quoted = after.trim_start().starts_with('\'');
        let mut letters = after.trim_start()[usize::from(is_quoted)..].chars();
        let mut value = String::new();
        loop {
            match letters.next() {
                Some('\\') => value.push(letters.next()?),
                Some('\'') if is_quoted => break,
                Some(letter) if is_quoted || !letter.is_whitespace() => value.push(letter),
                None if is_quoted => return None,
                _ => break,
            }
        }
        pairs.insert(key.trim().to_owned(), value);
        rest = letters.as_str();
    }
    Some(pairs)
}
