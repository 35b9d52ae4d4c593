//! `refresh`: the drifted pages, worst first and a few at a time, each with the diff that outdated it.

use serde::{Deserialize, Serialize};

use super::keeper;
use super::launch::{Defaults, Job, Launch, LaunchError};
use crate::agent::Run;
use crate::api::text_block;
use crate::session::{Event, Level, Receipt, Report, Stop, System};
use crate::wiki::{PageDrift, Wiki};
use crate::workspace::{FileStamp, Workspace, text};

const PROMPT: &str = include_str!("../../prompts/refresh.md");
/// In the closing reply, the pages named after this word are not to be confirmed.
const UNCHECKED: &str = "UNCHECKED";
/// Each group has a fresh context, so that no turn pays to read the pages already dealt with.
const GROUP_PAGES: usize = 5;
const DIFF_BYTES: usize = 12_000;
const PAGE_BYTES: usize = 24_000;
const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Refresh {}

/// Logged with the first message of each group.
#[derive(Serialize, Deserialize)]
struct Begun {
    /// The pages' paths.
    refreshing: Vec<String>,
    /// A digest of the code behind each of them, as the model is shown it.
    #[serde(default)]
    code: Vec<String>,
    /// The citations of each that are still to be renumbered.
    #[serde(default)]
    moves: Vec<Vec<(String, String)>>,
}

impl Begun {
    /// Those that still need confirming: the drifted ones, and the edited ones whose lines are yet to be renumbered.
    fn pages(&self, wiki: &Wiki, drifted: &[PageDrift]) -> Vec<PageDrift> {
        let edited = |index: usize, path: &str| {
            let (page, moves) = (wiki.page(path)?, self.moves.get(index).filter(|moves| !moves.is_empty())?);
            (*self.code.get(index)? == wiki.code_digest(&page.slug)).then(|| PageDrift::of_edited(page, moves))
        };
        let page = |(index, path): (usize, &String)| {
            drifted.iter().find(|page| page.path == *path).cloned().or_else(|| edited(index, path))
        };
        self.refreshing.iter().enumerate().filter_map(page).collect()
    }
}

/// Logged once a group's pages are confirmed.
#[derive(Serialize, Deserialize)]
struct Ended {
    confirmed: Vec<String>,
}

impl Job for Refresh {
    const NAME: &'static str = "refresh";
    const DEFAULTS: Defaults = Defaults::WIKI;

    async fn run(self, mut launch: Launch) -> Result<Receipt, LaunchError> {
        launch.client()?;
        if !Wiki::exists_in(launch.workspace.root()) {
            return Err(LaunchError::failed("there is no wiki here; `almanac bootstrap` starts one"));
        }
        let turn = keeper::take_turn(&launch).await?;
        let wiki = Wiki::open(&launch.workspace);
        let history = wiki.history();
        if let Some(error) = history.failure {
            return Err(LaunchError::failed(error));
        }
        if history.is_shallow {
            launch
                .opening
                .warnings
                .push("this clone is shallow, which hides drift; run `git fetch --unshallow`".into());
        }
        let agent = keeper::searching(keeper::writer(&launch, &wiki, "writer", PROMPT)?);
        let drifted = showable_drift(&mut launch, &wiki)?;
        if drifted.is_empty() && !launch.has_task() {
            return Ok(keeper::nothing_to_do(launch, "no page to refresh".to_owned()));
        }
        let (begun, follow_up) = (launch.state.notes().collect(), launch.words.take());
        let run = launch.open(agent)?;
        let outcome = match &turn {
            Ok(_lock) => refresh(&run, &wiki, drifted, begun, follow_up).await,
            Err(stop) => Err(stop.clone()),
        };
        Ok(keeper::finish(&run, outcome))
    }
}

/// The drifted pages whose changes the model may see. Each of the others gets a warning.
fn showable_drift(launch: &mut Launch, wiki: &Wiki) -> Result<Vec<PageDrift>, LaunchError> {
    let screen = keeper::screen(launch)?;
    let mut showable = Vec::new();
    for mut page in wiki.drifted_pages() {
        let cited = page.changed_files().find(|path| screen.withholds(path));
        if let Some(hidden) = cited.or(Some(&*page.path).filter(|path| screen.denies(path))) {
            let cause = "is an env file, or under a Read rule or .almanacignore";
            launch.opening.warnings.push(format!("{} is left drifted: {hidden} {cause}", page.path));
            continue;
        }
        page.censor(|path| screen.hides(path), |diff| launch.redactor.redact(diff).into_owned());
        showable.push(page);
    }
    Ok(showable)
}

/// Finishes the group that an earlier invocation began, then takes the pages that this session has not yet sent.
async fn refresh(
    run: &Run,
    wiki: &Wiki,
    mut drifted: Vec<PageDrift>,
    begun: Vec<Begun>,
    follow_up: Option<String>,
) -> Result<Report, Stop> {
    let mut report = None;
    if run.has_task() {
        // A group that had ended was dealt with then. Drift since is new, and the model has not seen it.
        let had_ended = run.runtime.session().state.notes::<Ended>().count() >= begun.len();
        let group = begun.last().map(|group| group.pages(wiki, &drifted)).unwrap_or_default();
        let ended = keeper::converse(run, follow_up).await?;
        if had_ended && ended.is_answer {
            return Ok(ended);
        }
        report = Some(if had_ended { ended } else { confirm(run, wiki, &group, ended)? });
    }
    drifted.retain(|page| !begun.iter().any(|group| group.refreshing.contains(&page.path)));
    for group in drifted.chunks(GROUP_PAGES) {
        if report.is_some() {
            keeper::check_allowance(run)?;
        }
        let group = &renumber(run, group)?;
        let wiki = &Wiki::open(&run.runtime.services.workspace);
        begin(run, wiki, group)?;
        let ended = confirm(run, wiki, group, keeper::converse(run, None).await?)?;
        report = Some(keeper::after(report, ended));
    }
    Ok(report.unwrap_or_default())
}

/// Points citations that only moved at their new lines, since the model's first edit would fix them as they stand.
fn renumber(run: &Run, group: &[PageDrift]) -> Result<Vec<PageDrift>, Stop> {
    let wiki = Wiki::open(&run.runtime.services.workspace);
    for page in group.iter().filter(|page| page.harmless_moves().next().is_some()) {
        rewrite(run, &page.path, || wiki.fix_moves(page).map(drop))?;
    }
    Ok(group.iter().cloned().map(PageDrift::without_harmless_moves).collect())
}

fn begin(run: &Run, wiki: &Wiki, group: &[PageDrift]) -> Result<(), Stop> {
    let (mut message, mut events) = (String::new(), Vec::new());
    for drift in group {
        let text = wiki.page(&drift.slug).map(|page| page.text.trim_end()).filter(|text| text.len() <= PAGE_BYTES);
        if let (Some(_), Some(digest)) = (text, digest_of(&run.runtime.services.workspace, &drift.path)) {
            events.push(
                System::File { file: FileStamp { path: drift.path.clone(), digest, written: false, before: None } }
                    .into(),
            );
        }
        let (text, diff) = (text.unwrap_or("[too long to show here; read it]"), drift.diff(DIFF_BYTES));
        message +=
            &format!("<page path={:?}>\n{text}\n</page>\n<changes>\n{}\n</changes>\n\n", drift.path, diff.trim_end());
    }
    let slugs: Vec<&str> = group.iter().map(|page| page.slug.as_str()).collect();
    events.push(Event::notice(Level::Info, format!("checking {}", slugs.join(", "))));
    let (refreshing, code) = group.iter().map(|page| (page.path.clone(), wiki.code_digest(&page.slug))).unzip();
    events.push(Event::note(Begun { refreshing, code, moves: group.iter().map(PageDrift::written_moves).collect() }));
    run.begin(vec![text_block(message + "Correct, confirm or archive each of these pages.")], events)
}

/// Stamps the group's pages as checked. If the model was hurried, only those that it edited count.
fn confirm(run: &Run, wiki: &Wiki, group: &[PageDrift], mut report: Report) -> Result<Report, Stop> {
    let was_hurried = run.runtime.session().state.main.told_to_wrap_up;
    let closing = report.result.clone().unwrap_or_default();
    let named = closing.split_once(UNCHECKED).map_or("", |(_, rest)| rest);
    let is_unchecked = |page: &PageDrift| {
        let words = named.split(|c: char| c.is_whitespace() || ",;:`*\"'()[]".contains(c));
        named.contains(&page.path)
            || words.filter_map(|word| wiki.page(word.trim_end_matches('.'))).any(|other| other.slug == page.slug)
    };
    let shown = run.runtime.session().state.notes::<Begun>().last();
    let is_overtaken = |page: &PageDrift| {
        let mut digests = shown.iter().flat_map(|group| group.refreshing.iter().zip(&group.code));
        digests.any(|(path, digest)| *path == page.path && *digest != wiki.code_digest(&page.slug))
    };
    let now = Wiki::open(&run.runtime.services.workspace);
    let mut confirmed = Vec::new();
    for page in group {
        let is_edited = now.page(&page.slug).map(|page| &page.text) != wiki.page(&page.slug).map(|page| &page.text);
        if is_unchecked(page) || was_hurried && !is_edited {
            report.problems.push(format!("{} was not checked, and is still drifted", page.path));
            continue;
        }
        if is_overtaken(page) && !is_edited {
            report.problems.push(format!("{} is still drifted: its code changed again meanwhile", page.path));
            continue;
        }
        match rewrite(run, &page.path, || wiki.confirm(page)) {
            Ok(()) => confirmed.push(page.path.clone()),
            Err(cause) => report.problems.push(format!("{} could not be marked as confirmed: {cause}", page.path)),
        }
    }
    let lines: Vec<Event> =
        confirmed.iter().map(|path| Event::notice(Level::Info, format!("checked {path}"))).collect();
    run.runtime.record(lines.into_iter().chain([Event::note(Ended { confirmed })]))?;
    Ok(report)
}

/// Changes a page without the model, and logs that, so that the receipt counts it.
fn rewrite<E: ToString>(run: &Run, path: &str, change: impl FnOnce() -> Result<(), E>) -> Result<(), Stop> {
    let workspace = &run.runtime.services.workspace;
    let before = digest_of(workspace, path);
    change().map_err(Stop::failed)?;
    let stamp =
        digest_of(workspace, path).map(|digest| FileStamp { path: path.to_owned(), digest, written: true, before });
    run.runtime.record(stamp.map(|file| System::File { file }.into()))
}

fn digest_of(workspace: &Workspace, path: &str) -> Option<String> {
    Some(text::digest(&workspace.resolve(path).ok()?.read(MAX_FILE_BYTES).ok()?))
}
