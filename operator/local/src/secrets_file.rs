//! The file that stands in for Kubernetes Secrets on one machine.

use std::path::PathBuf;

use agentws_proto::v1::Secret;
use anyhow::{Context, Result};
use serde_json::Value;

pub struct SecretsFile(PathBuf);

impl SecretsFile {
    /// Fails now if the file could not be used later.
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = Self(path);
        file.read(&[]).map(|_| file)
    }

    /// Every secret's name, and the values of those in `wanted`.
    pub fn read(&self, wanted: &[String]) -> Result<Vec<Secret>> {
        let path = self.0.display();
        let text = std::fs::read_to_string(&self.0).with_context(|| format!("cannot read the secrets file {path}"))?;
        // As a plain value, since the message of a typed parser would quote what does not fit.
        let parsed: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("the secrets file {path} is not JSON"))?;
        let entries = parsed.as_object().with_context(|| format!(r#"{path} must look like {{"NAME": "value"}}"#))?;
        let secrets = entries.iter().map(|(name, value)| {
            let value = value.as_str().with_context(|| format!("the value of {name} in {path} must be a string"))?;
            Ok(Secret::new(name, wanted.contains(name).then(|| Ok(value.into()))))
        });
        secrets.collect()
    }
}
