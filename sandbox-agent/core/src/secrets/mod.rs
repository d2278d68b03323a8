//! Values that programs may use and that a model should not see.
//!
//! ```text
//! the administrator's (sent with a call) ─┬─▶ Context::secret ─▶ one child's environment
//! the user's own (in the state folder) ───┴─▶ Mask ─▶ every stream and every result
//! ```

mod mask;
mod own;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use agentws_proto::tool::{Failure, Scope};
use agentws_proto::v1::Secret;
pub(crate) use mask::{Mask, MaskedStream};
pub use own::OwnSecrets;
use parking_lot::Mutex;

use crate::state::StateFolder;
use crate::{Context, named, os};

/// What the agent knows of secrets.
pub(crate) struct Secrets {
    own: OwnSecrets,
    /// The version of the user's store whose values are in the mask.
    own_version: Mutex<Option<(os::FileId, SystemTime)>>,
    mask: Mutex<Arc<Mask>>,
}

impl Secrets {
    pub(crate) fn new(state: &StateFolder) -> Self {
        Self { own: OwnSecrets::within(state), own_version: Mutex::default(), mask: Mutex::default() }
    }

    pub(crate) fn mask(&self) -> Arc<Mask> {
        self.mask.lock().clone()
    }

    /// From now on, masks the values that came with a call and those that the user has stored meanwhile.
    pub(crate) fn learn(&self, sent: &[Secret]) {
        if !sent.is_empty() {
            self.remember(sent.iter().filter_map(|secret| Some((&secret.name, secret.value.as_ref()?))));
        }
        let version = self.own.version();
        if std::mem::replace(&mut *self.own_version.lock(), version) != version {
            // A store that cannot be read is reported to whoever asks for a secret.
            self.remember(&self.own.values().unwrap_or_default());
        }
    }

    fn remember<'a>(&self, secrets: impl IntoIterator<Item = (&'a String, &'a String)>) {
        let mut mask = self.mask.lock();
        if let Some(wider) = mask.widened(secrets) {
            *mask = Arc::new(wider);
        }
    }
}

impl Context {
    /// The value of a secret: the user's own, or else the administrator's. The argument that names it must be marked
    /// `x-secret`, or the gateway does not send the administrator's.
    pub fn secret(&self, name: &str) -> Result<String, Failure> {
        if !self.may_use_secrets() {
            return Err(Failure::new(format!("Secrets need the scope {}, which you lack.", Scope::SecretsUse.name())));
        }
        if let Some(value) = self.optional_secret(name)? {
            return Ok(value);
        }
        let mut known: BTreeSet<_> = self.sandbox.secrets.own.names()?.into_iter().collect();
        known.extend(self.call.secrets.iter().map(|secret| secret.name.clone()));
        Err(Failure::new(format!(
            "{} The user can add one outside the chat, with `agentws secret set`, or ask their administrator. \
             Do not ask for its value here.",
            named::unknown("secret", name, known)
        )))
    }

    /// The same for a secret that a tool uses if it can: nothing if there is none, or the caller may not use secrets.
    pub fn optional_secret(&self, name: &str) -> Result<Option<String>, Failure> {
        if !self.may_use_secrets() {
            return Ok(None);
        }
        let secrets = &self.sandbox.secrets;
        let mut own = secrets.own.values()?;
        secrets.remember(&own);
        match (own.remove(name), self.call.secrets.iter().find(|secret| secret.name == name)) {
            (None, Some(Secret { problem: Some(problem), .. })) => Err(Failure::new(format!(
                "The secret `{name}` cannot be read: {problem}. Nothing was run. Tell the user to pass this on to \
                 their administrator."
            ))),
            (own, sent) => Ok(own.or_else(|| sent?.value.clone())),
        }
    }

    /// From now on masks these names' values, which an earlier agent gave to something that is still running.
    pub fn mask<'a>(&self, secrets: impl Iterator<Item = (&'a str, &'a str)>) {
        let secrets: Vec<_> = secrets.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.sandbox.secrets.remember(secrets.iter().map(|(name, value)| (name, value)));
    }

    /// The store of the user's own secrets.
    pub fn own_secrets(&self) -> &OwnSecrets {
        &self.sandbox.secrets.own
    }

    /// `text` without any known secret. Every result is masked anyway; this is for text that is about to be cut or
    /// stored.
    pub fn conceal(&self, text: String) -> String {
        self.sandbox.secrets.mask().text(text)
    }

    /// The same for the rows of a screen, whose edge may cut a value in two.
    pub fn conceal_rows(&self, text: &str) -> String {
        self.sandbox.secrets.mask().rows(text)
    }

    fn may_use_secrets(&self) -> bool {
        self.caller().granted().contains(Scope::SecretsUse)
    }
}
