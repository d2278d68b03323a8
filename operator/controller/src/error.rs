//! The operator's errors, named for the step that failed.

/// Why a step of the operator failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the operator's configuration is not usable: {0}")]
    Config(String),
    #[error("cannot read {what}: {source}")]
    Read { what: &'static str, source: Box<kube::Error> },
    #[error("cannot write {what}: {source}")]
    Write { what: &'static str, source: Box<kube::Error> },
    #[error("{0} took too long")]
    TimedOut(&'static str),
    #[error("cannot take or renew the lease: {0}")]
    Lease(#[from] Box<kube_lease_manager::LeaseManagerError>),
    #[error(
        "the Secret {secret} cannot be used: {0}; restore it, or delete it to have every certificate issued anew",
        secret = agentws_api::keys::AUTHORITY_SECRET
    )]
    StoredAuthority(String),
    #[error(transparent)]
    SignInKeys(#[from] agentws_keys::KeyringError),
    #[error("cannot issue a certificate: {0}")]
    Issue(String),
}

impl Error {
    pub(crate) fn read(what: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Read { what, source: source.into() }
    }

    pub(crate) fn write(what: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Write { what, source: source.into() }
    }

    pub(crate) fn is_forbidden_read(&self) -> bool {
        matches!(self, Self::Read { source, .. } if matches!(&**source, kube::Error::Api(status) if status.is_forbidden()))
    }

    /// Whether a write failed only because the object had changed or gone since it was read.
    pub(crate) fn lost_a_race(&self) -> bool {
        self.rejected_write().is_some_and(|(_, status)| status.is_conflict() || status.is_not_found())
    }

    /// What was being written and the API server's answer, if it gave one.
    pub(crate) fn rejected_write(&self) -> Option<(&'static str, &kube::core::Status)> {
        match self {
            Self::Write { what, source } => match &**source {
                kube::Error::Api(status) => Some((what, status)),
                _ => None,
            },
            _ => None,
        }
    }
}
