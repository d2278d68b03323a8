//! Reading the values of flags, and the files that they name.

use std::path::Path;

use anyhow::{Context, Result};

/// A length of time such as `15m` or `90d`, in seconds.
pub fn seconds(text: &str) -> Result<u64, String> {
    agentws_api::Period::try_from(text.trim().to_owned()).map(|period| period.duration().as_secs().unsigned_abs())
}

/// People write `a, b,` for `a,b`.
pub fn tidy_list(items: &[String]) -> Vec<String> {
    items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

pub fn read_text(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub fn read_yaml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    serde_yaml::from_str(&read_text(path)?).with_context(|| format!("{} is not valid", path.display()))
}
