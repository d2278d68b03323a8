//! Signing in one person with the codes of an authenticator app (RFC 6238).

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentws_keys::{now, random_hex, write_private};
use agentws_proto::format::Format;
use http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const SECRET_BYTES: usize = 20;
const FREE_MISTAKES: u32 = 5;
/// Each further mistake doubles the wait. At the longest, guessing has 1 chance in 14,000 a day.
const FIRST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} ({cause}); delete it to set up an authenticator app again", path.display())]
pub struct TotpError {
    path: PathBuf,
    cause: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    secret: String,
    /// The time step of the last code that was accepted. No code up to it is accepted again.
    last_step: Option<u64>,
}

impl Format for Stored {
    const VERSION: u32 = 1;
}

pub struct Totp {
    path: PathBuf,
    codes: totp_rs::Totp,
    state: Mutex<State>,
}

struct State {
    stored: Stored,
    mistakes: u32,
    wait_until: Instant,
}

impl Totp {
    /// Reads the secret at `path`, first making one if there is none. `account` is its name in the app.
    pub fn load_or_create(path: PathBuf, account: &str) -> Result<Self, TotpError> {
        Self::open(path.clone(), account).map_err(|cause| TotpError { path, cause: cause.to_string() })
    }

    fn open(path: PathBuf, account: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let stored = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let stored = Stored { secret: random_hex::<SECRET_BYTES>(), last_step: None };
                write_private(&path, &stored.to_json())?;
                stored
            }
            read => Stored::from_json(read?)?,
        };
        let codes = totp_rs::Builder::new()
            .with_secret(hex::decode(&stored.secret)?)
            .with_skew(1)
            .with_issuer(Some("agentws"))
            .with_account_name(account.replace(':', "-"))
            .build()?;
        Ok(Self { path, codes, state: Mutex::new(State { stored, mistakes: 0, wait_until: Instant::now() }) })
    }

    /// The `otpauth:` URL for the app, until a code has shown that the app has it.
    pub fn enrolment_url(&self) -> Option<String> {
        self.codes.to_url().ok().filter(|_| self.state.lock().stored.last_step.is_none())
    }

    /// Fails with a sentence for the person.
    pub(super) fn accept(&self, code: &str) -> Result<(), (StatusCode, String)> {
        let mut state = self.state.lock();
        if let Some(wait) = state.wait_until.checked_duration_since(Instant::now()).filter(|wait| !wait.is_zero()) {
            let seconds = wait.as_secs() + 1;
            let problem = format!("Too many wrong codes. Try again in {seconds} seconds, or restart agentws.");
            return Err((StatusCode::TOO_MANY_REQUESTS, problem));
        }
        let step = self.codes.check(&code.split_whitespace().collect::<String>(), now());
        if step <= state.stored.last_step {
            state.mistakes += 1;
            if let Some(beyond) = state.mistakes.checked_sub(FREE_MISTAKES) {
                state.wait_until = Instant::now() + LONGEST_WAIT.min(FIRST_WAIT * 2u32.pow(beyond.min(8)));
            }
            let problem = match step {
                Some(_) => "That code has been used. Wait for the next one.",
                None => "That code is wrong. Check that the app's clock is right.",
            };
            return Err((StatusCode::FORBIDDEN, problem.to_owned()));
        }
        let stored = Stored { last_step: step, ..state.stored.clone() };
        write_private(&self.path, &stored.to_json()).map_err(|error| {
            (StatusCode::SERVICE_UNAVAILABLE, format!("The code cannot be recorded as used ({error}). Try again."))
        })?;
        state.stored = stored;
        state.mistakes = 0;
        Ok(())
    }
}
