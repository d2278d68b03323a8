//! File names as diff and git write them.

const BAD_QUOTING: &str = "has a quoted name that cannot be read as UTF-8";

/// The name in a `---` or `+++` line; nothing for `/dev/null`.
pub(super) fn of_line(text: &str) -> Result<Option<String>, &'static str> {
    let name = unquote(text.split('\t').next().unwrap_or(text).trim())?;
    if name.is_empty() { Err("names no file") } else { Ok(Some(name).filter(|name| name != "/dev/null")) }
}

/// The name in `a/NAME b/NAME`. Where the two differ, later headers give them again.
pub(super) fn of_git_header(both: &str) -> Result<String, &'static str> {
    let both = both.trim();
    let halves = both.split_at_checked(both.len() / 2).and_then(|(old, new)| Some((old, new.strip_prefix(' ')?)));
    if let Some((Ok(old), Ok(new))) = halves.map(|(old, new)| (unquote(old), unquote(new)))
        && let Some(name) = without_prefixes(&old, &new).or((old == new).then_some(&old))
    {
        return Ok(name.to_owned());
    }
    Ok(both.rsplit_once(" b/").map_or(both, |(_, new)| new).to_owned())
}

/// The name that two paths share below different first folders, such as `a` and `b`.
pub(super) fn without_prefixes<'a>(old: &'a str, new: &str) -> Option<&'a str> {
    let (old_top, old_rest) = old.split_once('/')?;
    let (new_top, new_rest) = new.split_once('/')?;
    (old_top != new_top && old_rest == new_rest).then_some(old_rest)
}

/// Undoes git's C-style quoting, if there is any.
pub(super) fn unquote(text: &str) -> Result<String, &'static str> {
    let Some(quoted) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return Ok(text.to_owned());
    };
    let mut bytes = quoted.bytes();
    let mut name = Vec::new();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            name.push(byte);
            continue;
        }
        name.push(match bytes.next().ok_or(BAD_QUOTING)? {
            first @ b'0'..=b'3' => {
                let mut digit = || bytes.next().filter(|digit| (b'0'..=b'7').contains(digit)).ok_or(BAD_QUOTING);
                (first - b'0') * 64 + (digit()? - b'0') * 8 + (digit()? - b'0')
            }
            letter => b"abtnvfr".iter().zip(7..).find(|(known, _)| **known == letter).map_or(letter, |(_, code)| code),
        });
    }
    String::from_utf8(name).map_err(|_| BAD_QUOTING)
}
