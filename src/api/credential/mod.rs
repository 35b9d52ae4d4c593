//! Where a request's credential comes from. One that can expire is fetched on first use and renewed as needed.

mod cloud;
mod host;

use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

pub use self::cloud::aws_region;
use super::ApiError;
use super::payload::Payload;
use crate::workspace::Redactor;
use crate::workspace::child::{Child, Finished};
use crate::workspace::process::INSIDE_MARKER;
use crate::workspace::text::{decode, tail};

const RENEWAL_MARGIN: Duration = Duration::from_secs(120);
const COMMAND_LIMIT: Duration = Duration::from_secs(60);
const COMMAND_OUTPUT_BYTES: usize = 64 << 10;
const AZURE_CLI: &str = "az account get-access-token --resource https://ai.azure.com --query accessToken --output tsv";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SentAs {
    ApiKey,
    Bearer,
}

/// A source of credentials. It displays as its name, never as a secret.
#[derive(Clone, Debug)]
pub enum Credential {
    /// `name` is the variable that held it.
    Secret { name: &'static str, value: SecretString, sent_as: SentAs },
    /// A shell command from the user's own config, which prints the key.
    Command(SecretString, SentAs),
    /// AWS's credential chain. Requests are signed for this region.
    Aws { region: Option<String> },
    /// Google's application default credentials.
    Google,
    /// An Entra token from the Azure CLI's login.
    AzureCli,
    /// A gateway adds the credential, or no request will be made.
    NotNeeded,
}

impl fmt::Display for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Secret { name, .. } => name,
            Self::Command(..) => "api_key_command",
            Self::Aws { .. } => "the AWS credential chain",
            Self::Google => "Google's application default credentials",
            Self::AzureCli => "the Azure CLI",
            Self::NotNeeded => "the gateway",
        })
    }
}

impl Credential {
    /// The key, or the command that prints it: what tells one account from another without fetching anything.
    pub fn secret(&self) -> &str {
        match self {
            Self::Secret { value, .. } | Self::Command(value, _) => value.expose_secret(),
            Self::Aws { .. } | Self::Google | Self::AzureCli | Self::NotNeeded => "",
        }
    }

    /// What to do when it is missing, expired or refused.
    pub fn fix(&self) -> String {
        match self {
            Self::Secret { name, .. } => format!("check {name}"),
            Self::Command(..) => "check api_key_command in your own config.toml".to_owned(),
            Self::Aws { .. } => "run `aws sso login` or `aws configure`, or set AWS_BEARER_TOKEN_BEDROCK; the \
                identity needs bedrock:InvokeModelWithResponseStream"
                .to_owned(),
            Self::Google => "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS; \
                the account needs the Vertex AI User role"
                .to_owned(),
            Self::AzureCli => "run `az login`, or set ANTHROPIC_FOUNDRY_API_KEY".to_owned(),
            Self::NotNeeded => "check the gateway's credential in ANTHROPIC_CUSTOM_HEADERS".to_owned(),
        }
    }
}

/// Why a credential could not be fetched.
struct Unavailable {
    cause: String,
    is_transient: bool,
}

impl From<String> for Unavailable {
    fn from(cause: String) -> Self {
        Self { cause, is_transient: false }
    }
}

enum Proof {
    Headers(HeaderMap),
    AwsSignature { keys: reqsign_aws_v4::Credential, region: String },
}

/// A credential that is ready to use.
pub struct Token {
    proof: Proof,
    expires: Option<SystemTime>,
    was_accepted: AtomicBool,
    was_refused: AtomicBool,
}

impl Token {
    fn new(proof: Proof, expires: Option<SystemTime>) -> Arc<Self> {
        Arc::new(Self { proof, expires, was_accepted: false.into(), was_refused: false.into() })
    }

    fn is_usable(&self) -> bool {
        !self.was_refused.load(Ordering::Relaxed)
            && self.expires.is_none_or(|expiry| SystemTime::now() + RENEWAL_MARGIN < expiry)
    }

    /// The headers that authorize `request` with `body`.
    pub async fn headers(&self, request: &reqwest::Request, body: Option<&Payload>) -> Result<HeaderMap, ApiError> {
        match &self.proof {
            Proof::Headers(headers) => Ok(headers.clone()),
            Proof::AwsSignature { keys, region } => cloud::sign_for_bedrock(request, body, keys, region).boxed().await,
        }
    }

    pub fn note_accepted(&self) {
        self.was_accepted.store(true, Ordering::Relaxed);
    }
}

/// Keeps the current token for a client's requests.
pub struct Authorizer {
    credential: Credential,
    redactor: Arc<Redactor>,
    /// Locked while a token is fetched, so that concurrent requests fetch one between them.
    current: Mutex<Option<Arc<Token>>>,
}

impl Authorizer {
    pub fn new(credential: Credential, redactor: Arc<Redactor>) -> Result<Self, ApiError> {
        let mut authorizer = Self { credential, redactor, current: Mutex::default() };
        if let Credential::Secret { value, sent_as, .. } = &authorizer.credential {
            let proof = authorizer.header(*sent_as, value.expose_secret()).map_err(ApiError::Setup)?;
            authorizer.current = Mutex::new(Some(Token::new(proof, None)));
        }
        Ok(authorizer)
    }

    pub async fn token(&self) -> Result<Arc<Token>, ApiError> {
        let mut current = self.current.lock().await;
        if let Some(token) = current.as_ref().filter(|token| token.is_usable()) {
            return Ok(token.clone());
        }
        let token = self.fetch().boxed().await.map_err(|Unavailable { cause, is_transient }| {
            let problem = format!("no credential from {}: {cause}", self.credential);
            match is_transient {
                true => ApiError::Unreachable(problem),
                false => ApiError::Credential(format!("{problem}; {}", self.credential.fix())),
            }
        })?;
        Ok(current.insert(token).clone())
    }

    /// If `error` is a refusal of `token`, adds the fix. A fetched token that worked earlier has probably
    /// expired, so it is dropped and the error becomes worth a retry.
    pub fn explain(&self, token: &Token, error: ApiError) -> ApiError {
        if error.category() != "authentication_failed" {
            return error;
        }
        let is_fetched = !matches!(self.credential, Credential::Secret { .. } | Credential::NotNeeded);
        token.was_refused.store(true, Ordering::Relaxed);
        error.with_fix(self.credential.fix(), is_fetched && token.was_accepted.load(Ordering::Relaxed))
    }

    async fn fetch(&self) -> Result<Arc<Token>, Unavailable> {
        let (proof, expires) = match &self.credential {
            Credential::Secret { value, sent_as, .. } => (self.header(*sent_as, value.expose_secret())?, None),
            Credential::Command(line, sent_as) => {
                (self.header(*sent_as, &key_from(line.expose_secret()).await?)?, None)
            }
            Credential::AzureCli => (self.header(SentAs::Bearer, &key_from(AZURE_CLI).await?)?, None),
            Credential::Google => {
                let token = cloud::google_token().await?;
                (self.header(SentAs::Bearer, &token.access_token)?, token.expires_at)
            }
            Credential::Aws { region } => {
                let region = region.clone().ok_or_else(|| "AWS_REGION is not set".to_owned())?;
                let keys = cloud::aws_keys().await?;
                keys.session_token.iter().chain([&keys.secret_access_key]).for_each(|key| self.redactor.add_value(key));
                let expires = keys.expires_in;
                (Proof::AwsSignature { keys, region }, expires)
            }
            Credential::NotNeeded => (Proof::Headers(HeaderMap::new()), None),
        };
        Ok(Token::new(proof, expires.map(|time| time.as_system_time())))
    }

    fn header(&self, sent_as: SentAs, secret: &str) -> Result<Proof, String> {
        self.redactor.add_value(secret);
        let header = match sent_as {
            SentAs::ApiKey => secret_header("x-api-key", secret),
            SentAs::Bearer => secret_header("authorization", &format!("Bearer {secret}")),
        };
        Ok(Proof::Headers(HeaderMap::from_iter([header.map_err(|error| error.to_string())?])))
    }
}

/// A header whose value is kept out of debug output.
pub fn secret_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), ApiError> {
    let invalid = || ApiError::Setup(format!("the `{name}` header holds a character that HTTP does not allow"));
    let mut value = HeaderValue::from_str(value).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((HeaderName::try_from(name).map_err(|_| invalid())?, value))
}

/// The one word that the shell command `line` prints. Its output is never quoted, since it may hold the key.
async fn key_from(line: &str) -> Result<String, String> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let Finished { status, stdout, stderr } =
        run_helper(shell, &[flag, line]).await.map_err(|error| error.to_string())?;
    let status = status.ok_or_else(|| format!("the command did not end in {} s", COMMAND_LIMIT.as_secs()))?;
    if !status.success() {
        return Err(format!("the command failed ({status}): {}", tail(stderr.text().trim(), 300)));
    }
    match decode(&stdout.head).split_whitespace().collect::<Vec<_>>()[..] {
        [key] => Ok(key.to_owned()),
        [] => Err("the command printed nothing".to_owned()),
        _ => Err("the command must print the key and nothing else".to_owned()),
    }
}

/// Runs one of the user's credential helpers. Unlike other children it keeps the whole environment, which may hold
/// the helper's own token. It starts in the home folder, so that it cannot pick up a program from the repository.
async fn run_helper(program: &str, arguments: &[&str]) -> std::io::Result<Finished> {
    let mut command = Command::new(program);
    command.args(arguments).env(INSIDE_MARKER, "1").stdin(Stdio::null());
    command.current_dir(std::env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()));
    Child::spawn(command)?.finish(b"", COMMAND_LIMIT, COMMAND_OUTPUT_BYTES).await
}
