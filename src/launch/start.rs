//! From an invocation and its session to a running job, or to the receipt of a job that has already finished.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::json;

use super::{Arguments, Defaults, FoundSession, Grant, Invocation, Job, Launch, LaunchError, Options, Settings};
use crate::api::Provider;
use crate::session::{Event, Receipt, Record, Setup, State};
use crate::workspace::Redactor;

const BEGAN_ELSEWHERE: &str = "this session began elsewhere; flags that widen permissions, raise limits or name a provider hold only if given again";

/// The items of a [`Job`] that [`prepare`] needs, so that one copy of its code serves every job.
struct Kind {
    name: &'static str,
    defaults: Defaults,
    identity_flags: &'static [(&'static str, &'static str)],
    is_finished: fn(&State) -> bool,
}

enum Prepared {
    Finished(Box<Receipt>),
    Ready(Box<Launch>),
}

pub async fn start<J: Job>(invocation: Invocation, mut found: FoundSession, given: J) -> Result<Receipt, LaunchError> {
    if J::READS_SIBLINGS {
        found.workspace = found.workspace.with_repository();
    }
    let logged = found.state.setup.clone().unwrap_or_default();
    let grant = logged.grant.as_deref().and_then(Grant::load);
    let grant = grant.filter(|grant| grant.job == J::NAME && grant.session == found.origin.as_str());
    let (job, arguments) = Arguments::merge(given, &logged, grant.as_ref(), &found.workspace)?;
    let kind =
        Kind { name: J::NAME, defaults: J::DEFAULTS, identity_flags: J::IDENTITY_FLAGS, is_finished: J::is_finished };
    match prepare(kind, invocation, found, logged, grant, arguments)? {
        Prepared::Finished(receipt) => Ok(*receipt),
        Prepared::Ready(launch) => job.run(*launch).await,
    }
}

fn prepare(
    kind: Kind,
    mut invocation: Invocation,
    found: FoundSession,
    logged: Setup,
    grant: Option<Grant>,
    arguments: Arguments,
) -> Result<Prepared, LaunchError> {
    let redactor = Redactor::new(&found.workspace);
    invocation.api_key.iter().for_each(|key| redactor.add_value(key.expose_secret()));
    let mut prompt = invocation.prompt.take();
    let retried = prompt.as_deref().filter(|_| found.is_retry).map(|prompt| redactor.redact(prompt));
    let repeated = retried.and_then(|prompt| found.state.prompts.iter().rposition(|asked| *asked == prompt));
    prompt.take_if(|_| repeated.is_some());

    if prompt.is_none()
        && let Some(receipt) = earlier_receipt(&kind, &found, repeated, &arguments, &redactor)?
    {
        let result = Record::new(Event::Result(Box::new(receipt.clone())), &found.id);
        found.init.iter().chain([&result]).for_each(|record| (invocation.observer)(record));
        return Ok(Prepared::Finished(Box::new(receipt)));
    }

    let FoundSession { workspace, id, is_retry, state, log, inherited, mut warnings, .. } = found;
    let (mut chosen, from_log) = options(invocation.options.clone(), &logged, grant.as_ref());
    let widens = chosen.is_privileged() || arguments.for_log != arguments.all;
    warnings.extend((!arguments.are_complete && !widens).then(|| BEGAN_ELSEWHERE.to_owned()));
    let wanted = Grant {
        session: id.to_string(),
        job: kind.name.to_owned(),
        options: chosen.clone(),
        arguments: arguments.all.clone(),
    };
    let keeps_grant = grant.as_ref() == Some(&wanted);
    let flags = chosen.clone().or(from_log.clone());
    if invocation.api_key.is_some() {
        chosen.provider = invocation.options.provider.or(Some(Provider::Anthropic));
    }
    let mut settings = Settings::load(&workspace, chosen, from_log, kind.defaults).map_err(LaunchError::Failed)?;
    settings.connection.replace(invocation.api_key.take(), invocation.base_url.take());
    warnings.append(&mut settings.warnings);
    invocation.folder = invocation.folder.canonicalize().unwrap_or(invocation.folder);
    let launch = Launch {
        job: kind.name,
        redactor: Arc::new(redactor),
        replaces_prompt: state.main.messages.is_empty(),
        mcp_servers: json!([]),
        // A retry under the same key is the same run, so it gets no fresh allowance.
        renews_caps: !is_retry || prompt.is_some() || state.job.is_empty(),
        grant_name: logged.grant.filter(|_| keeps_grant || grant.is_none()),
        new_grant: (widens && !keeps_grant).then_some(wanted),
        invocation,
        workspace,
        settings,
        state,
        prompt,
        arguments,
        warnings,
        flags,
        id,
        log,
        inherited,
    };
    Ok(Prepared::Ready(Box::new(launch)))
}

/// The shared flags that the user chose, now or in the grant, and those that only the log vouches for.
fn options(given: Options, logged: &Setup, grant: Option<&Grant>) -> (Options, Options) {
    match grant {
        Some(grant) => (given.or(grant.options.clone()), Options::default()),
        None => (given, serde_json::from_value(logged.options.clone()).unwrap_or_default()),
    }
}

/// The receipt to show again, if the session is finished or has answered the prompt that is `repeated`.
fn earlier_receipt(
    kind: &Kind,
    found: &FoundSession,
    repeated: Option<usize>,
    arguments: &Arguments,
    redactor: &Redactor,
) -> Result<Option<Receipt>, LaunchError> {
    let FoundSession { id, state, .. } = found;
    let older_prompt = repeated.filter(|index| index + 1 < state.prompts.len() && !kind.identity_flags.is_empty());
    let (receipt, arguments_then) = match (older_prompt, &state.receipt, &state.setup) {
        (Some(index), ..) => state.answers.get(&index).map(|(receipt, then)| (receipt, then)).ok_or_else(|| {
            LaunchError::Usage(format!("session {id} went on without answering this prompt; use --resume"))
        })?,
        (None, Some(receipt), Some(setup)) if found.inherited.is_empty() && (kind.is_finished)(state) => {
            (receipt, &setup.arguments)
        }
        _ => return Ok(None),
    };
    let differs = |name: &str| {
        let for_log = &arguments.for_log[name];
        let differs_from_log = redactor.redact_values(&for_log.to_string()) != arguments_then[name].to_string();
        // A privileged argument is in no log, so only the grant can show that it changed.
        let can_use_grant = older_prompt.is_none() && arguments.are_complete && *for_log != arguments.all[name];
        arguments.gives(name) && differs_from_log || can_use_grant && arguments.changes(name)
    };
    match kind.identity_flags.iter().find(|(name, _)| differs(name)) {
        Some((_, flag)) => Err(LaunchError::Usage(format!(
            "session {id} has its answer, made without this {flag}; give a new prompt or pick another key"
        ))),
        None => Ok(Some(receipt.clone())),
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::api::Money;
    use crate::workspace::Workspace;

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Sample {
        topic: Option<String>,
        folders: Vec<String>,
    }

    impl Job for Sample {
        const NAME: &'static str = "sample";
        const DEFAULTS: Defaults = Defaults::WIKI;
        const IDENTITY_FLAGS: &'static [(&'static str, &'static str)] =
            &[("topic", "--topic"), ("folders", "--folder")];

        fn without_privileged_args(self, _: &Workspace) -> Self {
            Self { folders: Vec::new(), ..self }
        }

        async fn run(self, _: Launch) -> Result<Receipt, LaunchError> {
            Err(LaunchError::failed("these tests run no job"))
        }
    }

    fn sample(topic: Option<&str>, folders: &[&str]) -> Sample {
        Sample { topic: topic.map(str::to_owned), folders: folders.iter().map(|name| name.to_string()).collect() }
    }

    fn logged(arguments: &Sample) -> Setup {
        let options = json!({"max_budget_usd": 50.0});
        Setup { arguments: json!(arguments), options, grant: Some("a-name".to_owned()), ..Setup::default() }
    }

    fn grant(arguments: &Sample) -> Grant {
        let options = Options { max_budget_usd: Some(Money::cents(900)), ..Options::default() };
        Grant { session: "s".to_owned(), job: Sample::NAME.to_owned(), options, arguments: json!(arguments) }
    }

    fn merge(given: Sample, logged: &Setup, grant: Option<&Grant>) -> (Sample, Arguments) {
        Arguments::merge(given, logged, grant, &Workspace::open(&std::env::temp_dir()).unwrap()).unwrap()
    }

    #[test]
    fn a_privileged_argument_comes_back_from_a_grant_and_never_from_a_log() {
        let earlier = sample(Some("tax"), &["/etc"]);
        assert_eq!(merge(Sample::default(), &logged(&earlier), None).0, sample(Some("tax"), &[]));
        let (job, arguments) = merge(Sample::default(), &logged(&earlier), Some(&grant(&earlier)));
        assert_eq!((job, &arguments.for_log), (earlier, &json!(sample(Some("tax"), &[]))));
    }

    #[test]
    fn a_repeated_argument_is_given_but_not_changed() {
        let earlier = sample(Some("tax"), &["a"]);
        let (job, arguments) = merge(sample(Some("tax"), &["b"]), &logged(&earlier), Some(&grant(&earlier)));
        assert!(arguments.gives("topic") && !arguments.changes("topic") && job.folders == ["b"]);
        assert_eq!(arguments.changed_identity::<Sample>(), Some("--folder"));
    }

    #[test]
    fn without_its_grant_a_session_cannot_tell_that_a_privileged_argument_changed() {
        let (_, arguments) = merge(sample(None, &["a"]), &logged(&sample(None, &[])), None);
        assert_eq!((arguments.changes("folders"), arguments.changed_identity::<Sample>()), (true, None));
    }

    #[test]
    fn a_limit_in_a_log_is_never_taken_as_the_users_choice() {
        let (setup, grant) = (logged(&Sample::default()), grant(&Sample::default()));
        let (chosen, from_log) = options(Options::default(), &setup, None);
        assert_eq!((chosen.max_budget_usd, from_log.max_budget_usd), (None, Some(Money::cents(5000))));
        assert_eq!(options(Options::default(), &setup, Some(&grant)), (grant.options.clone(), Options::default()));
    }
}
