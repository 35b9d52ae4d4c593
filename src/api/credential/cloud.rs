//! AWS's and Google's credential chains, and AWS's request signature.
//!
//! The chains are walked here because reqsign's own skip a source that fails. That would hide the cause,
//! and could go on as another identity.

use std::path::PathBuf;

use futures_util::FutureExt;
use reqsign_aws_v4 as aws;
use reqsign_core::{Context, ProvideCredential, ProvideCredentialDyn, SignRequest};
use reqsign_google as google;
use reqwest::header::{HOST, HeaderMap};
use serde::Deserialize;
use serde_json::Value;

use super::Unavailable;
use super::host::context;
use crate::api::ApiError;
use crate::api::error::causes;
use crate::api::payload::Payload;
use crate::workspace::text::{decode, hex};

const GOOGLE_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

impl From<reqsign_core::Error> for Unavailable {
    fn from(error: reqsign_core::Error) -> Self {
        Self { cause: causes(&error), is_transient: error.is_retryable() }
    }
}

fn none_found() -> Unavailable {
    "none was found".to_owned().into()
}

/// The region in `AWS_REGION`, `AWS_DEFAULT_REGION` or the AWS profile. Only local files are read.
pub fn aws_region() -> Result<Option<String>, String> {
    let region = aws::SharedConfig::new().resolve_region(&context()).now_or_never();
    region.unwrap_or(Ok(None)).map_err(|error| causes(&error))
}

pub async fn aws_keys() -> Result<aws::Credential, Unavailable> {
    let context = context();
    let environment_or_profile = aws::DefaultCredentialProvider::builder().no_web_identity().no_process();
    let sources: [&dyn ProvideCredentialDyn<Credential = aws::Credential>; 4] = [
        &environment_or_profile.no_ecs().no_imds().build(),
        &aws::AssumeRoleWithWebIdentityCredentialProvider::default(),
        &aws::ProcessCredentialProvider::default(),
        &aws::ECSCredentialProvider::default(),
    ];
    for source in sources {
        if let Some(keys) = source.provide_credential_dyn(&context).await? {
            return Ok(keys);
        }
    }
    // Outside EC2 there is no metadata server, so a failure to reach it means only that nothing is set up.
    aws::IMDSv2CredentialProvider::default().provide_credential(&context).await.ok().flatten().ok_or_else(none_found)
}

/// The headers of a SigV4 signature over `request`'s address and `body`.
pub async fn sign_for_bedrock(
    request: &reqwest::Request,
    body: Option<&Payload>,
    keys: &aws::Credential,
    region: &str,
) -> Result<HeaderMap, ApiError> {
    let unsigned = |error: &(dyn std::error::Error + 'static)| {
        ApiError::Setup(format!("cannot sign the request: {}", causes(error)))
    };
    let mut hash = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    body.inspect(|body| body.write(|bytes| hash.update(bytes)));
    let hash = hex(hash.finish().as_ref());
    let head = http::Request::builder().method(request.method()).uri(request.url().as_str());
    let (mut head, ()) =
        head.header("x-amz-content-sha256", hash).body(()).map_err(|error| unsigned(&error))?.into_parts();
    // Every AWS service but S3 escapes the path a second time for the signature.
    let signer =
        aws::RequestSigner::new("bedrock", region).with_percent_encoding_mode(aws::PercentEncodingMode::Double);
    signer.sign_request(&context(), &mut head, Some(keys), None).await.map_err(|error| unsigned(&error))?;
    head.headers.remove(HOST);
    Ok(head.headers)
}

pub async fn google_token() -> Result<google::Token, Unavailable> {
    let context = context();
    let credential = match google_file(&context) {
        Some(path) => {
            let bytes = std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            google_source(&decode(&bytes))?.provide_credential_dyn(&context).await?
        }
        None if context.env_var("NO_GCE_CHECK").is_some_and(|value| value.eq_ignore_ascii_case("true")) => None,
        // As on AWS, a failure to reach the metadata server means only that nothing is set up.
        None => google::VmMetadataCredentialProvider::new().provide_credential(&context).await.ok().flatten(),
    };
    credential.and_then(|credential| credential.token).ok_or_else(none_found)
}

/// The credentials file that the environment names, or else gcloud's if it exists.
fn google_file(context: &Context) -> Option<PathBuf> {
    let path = |name| context.env_var(name).map(PathBuf::from);
    let settings = if cfg!(windows) { path("APPDATA") } else { context.home_dir().map(|home| home.join(".config")) };
    let gcloud = path("CLOUDSDK_CONFIG").or(settings.map(|folder| folder.join("gcloud")));
    let login = gcloud.map(|folder| folder.join("application_default_credentials.json"));
    path("GOOGLE_APPLICATION_CREDENTIALS").or(login.filter(|file| file.exists()))
}

type GoogleSource = Box<dyn ProvideCredentialDyn<Credential = google::Credential>>;

/// What exchanges the credentials file `json` for a token.
fn google_source(json: &str) -> Result<GoogleSource, Unavailable> {
    let invalid = |error: serde_json::Error| format!("the credentials file is not valid: {error}");
    let file: Value = serde_json::from_str(json).map_err(invalid)?;
    let token_url = file["token_uri"].as_str().unwrap_or(GOOGLE_TOKEN_URL);
    Ok(match file["type"].as_str() {
        Some("service_account") => {
            let account = Deserialize::deserialize(&file).map_err(invalid)?;
            Box::new(google::ServiceAccountTokenCredentialProvider::new(account).with_token_uri(token_url)?)
        }
        Some("authorized_user") => {
            let login = Deserialize::deserialize(&file).map_err(invalid)?;
            Box::new(google::AuthorizedUserCredentialProvider::new(login).with_token_uri(token_url)?)
        }
        // Workload identity federation, and impersonation.
        _ => Box::new(google::StaticCredentialProvider::new(json)),
    })
}
