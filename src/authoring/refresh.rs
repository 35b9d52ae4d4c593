//! `refresh`: follows the citations that only moved, then has a writer judge the drifted claims, worst first.

use serde::{Deserialize, Serialize};

use super::context::{Context, open_wiki};
use super::drifted::{Cluster, Listing, clusters};
use super::history::{self, History};
use super::job::{Draft, Room, WikiCommand, WikiJob, Writer};
use super::journal::Journal;
use super::questions::AddingQuestions;
use super::verdicts::{Doubt, VerdictTool};
use super::{built_in, dry_run, no_wiki};
use crate::launch::{Defaults, Job, Launch, LaunchError};
use crate::session::{Level, Receipt, State, Stop};
use crate::tools::Toolbox;
use crate::wiki::{Drift, Page, Wiki};
use crate::workspace::text::count;

const PROMPT: &str = include_str!("../../prompts/refresh.md");
/// Each group has a fresh context, so that no turn pays to read the pages already dealt with.
const GROUP_PAGES: usize = 5;
const GROUP_BYTES: usize = 60_000;
const OUTSIDE_GROUP_BYTES: usize = 18_000;

#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[group(skip)]
pub struct Refresh {
    #[arg(skip)]
    pub slugs: Vec<String>,
    /// Instead, give search `questions` to the pages that have none. Sends no code, and clears no drift
    #[arg(long)]
    pub questions: bool,
    /// Print what would be sent and an estimate of its cost. Needs no key and changes nothing
    #[arg(long, conflicts_with_all = ["earlier", "session_id"])]
    pub dry_run: bool,
}

/// A piece's note.
#[derive(Serialize, Deserialize)]
struct Group {
    /// The pages' paths.
    refreshing: Vec<String>,
    #[serde(default)]
    is_last: bool,
}

impl Job for Refresh {
    const NAME: &'static str = "refresh";
    const DEFAULTS: Defaults = Defaults::WIKI;
    const READS_SIBLINGS: bool = true;
    const IDENTITY_FLAGS: &'static [(&'static str, &'static str)] = &[("slugs", "page"), ("questions", "--questions")];

    fn is_finished(state: &State) -> bool {
        history::is_finished(state)
    }

    async fn run(self, mut launch: Launch) -> Result<Receipt, LaunchError> {
        if !self.dry_run {
            return built_in::run(self, launch).await;
        }
        let cx = Context::new(&launch)?;
        if self.questions {
            let job = AddingQuestions::plan(&self.slugs, &cx, &History::default(), &mut launch.warnings);
            return dry_run::report(launch, &cx, Box::new(job.map_err(LaunchError::failed)?), None, 0);
        }
        let job =
            Refreshing::plan(self, &cx, &History::default(), &mut launch.warnings).map_err(LaunchError::failed)?;
        let moves =
            (job.moves > 0).then(|| format!("would follow {} with no model", count(job.moves, "moved citation")));
        dry_run::report(launch, &cx, Box::new(job), moves, 0)
    }
}

impl WikiCommand for Refresh {
    fn plan(self, cx: &Context, history: &History, warnings: &mut Vec<String>) -> Result<Box<dyn WikiJob>, Stop> {
        Ok(match self.questions {
            true => Box::new(AddingQuestions::plan(&self.slugs, cx, history, warnings)?),
            false => Box::new(Refreshing::plan(self, cx, history, warnings)?),
        })
    }
}

#[derive(Default)]
struct Refreshing {
    /// The paths of the pages that have drifted or moved.
    outdated: Vec<String>,
    moves: usize,
    waiting: Vec<Cluster>,
}

impl Refreshing {
    fn plan(command: Refresh, cx: &Context, history: &History, warnings: &mut Vec<String>) -> Result<Self, Stop> {
        if history.data::<Group>().last().is_some_and(|group| group.is_last) {
            return Ok(Self::default());
        }
        let wiki = open_wiki(&cx.workspace)?;
        let pages = chosen_pages(&wiki, &command.slugs)?;
        let drift = wiki.try_drift(&pages).map_err(Stop::failed)?;
        if drift.unanchored_pages > 0 && wiki.history_of(&[]).is_shallow {
            warnings.push(
                "this clone is shallow, which hides drift on pages with no anchors; run `git fetch --unshallow`".into(),
            );
        }
        Ok(Self {
            outdated: drift.pages.iter().map(|page| page.path.clone()).collect(),
            moves: drift.pages.iter().map(|page| page.harmless_moves().count()).sum(),
            waiting: unsent(drift, cx, history, warnings),
        })
    }

    fn outdated_in<'w>(&self, wiki: &'w Wiki) -> Vec<&'w Page> {
        self.outdated.iter().filter_map(|path| wiki.page(path)).collect()
    }
}

/// The pages with these slugs or, given none, all.
pub(super) fn chosen_pages<'w>(wiki: &'w Wiki, slugs: &[String]) -> Result<Vec<&'w Page>, Stop> {
    match slugs {
        _ if !Wiki::exists_in(wiki.root()) => Err(no_wiki(wiki.root())),
        [] => Ok(wiki.pages().iter().collect()),
        _ => slugs.iter().map(|slug| wiki.page(slug).ok_or_else(|| Stop::failed(wiki.no_such_page(slug)))).collect(),
    }
}

/// The drifted claims that this session has not yet sent.
fn unsent(drift: Drift, cx: &Context, history: &History, warnings: &mut Vec<String>) -> Vec<Cluster> {
    let sent: Vec<&Doubt> = history.pieces.iter().flat_map(|piece| &piece.header.doubts).collect();
    clusters(drift, &cx.filter(), warnings).into_iter().filter(|cluster| !cluster.is_among(&sent)).collect()
}

impl WikiJob for Refreshing {
    fn writer(&self) -> Writer {
        let mut tools = Toolbox::default();
        tools.add(VerdictTool);
        Writer { label: "writer", role: PROMPT.to_owned(), tools, needs_verdicts: true, ..Writer::default() }
    }

    fn idle_reason(&self, _: &History) -> Option<&'static str> {
        (self.moves == 0 && self.waiting.is_empty()).then_some("no page to refresh")
    }

    fn prepare(&mut self, cx: &Context, journal: &Journal) -> Result<(), Stop> {
        if std::mem::take(&mut self.moves) == 0 {
            return Ok(());
        }
        journal.anchor_as_reviewed(&open_wiki(&cx.workspace)?, &self.outdated)?;
        let wiki = open_wiki(&cx.workspace)?;
        let plan = wiki.plan_moves(&self.outdated_in(&wiki));
        let lines: Vec<_> =
            plan.moves.iter().map(|(slug, moved)| format!("{slug}: {} moved to {}", moved.from, moved.to)).collect();
        journal.apply(plan)?;
        lines.into_iter().try_for_each(|line| journal.say(Level::Info, line))?;
        // The claims now read differently.
        let wiki = open_wiki(&cx.workspace)?;
        let drift = wiki.try_drift(&self.outdated_in(&wiki)).map_err(Stop::failed)?;
        self.waiting = unsent(drift, cx, &journal.history(), &mut Vec::new());
        Ok(())
    }

    fn next(&mut self, cx: &Context, history: &History, room: Room) -> Result<Option<Draft>, Stop> {
        let (wiki, bytes) = (open_wiki(&cx.workspace)?, cx.pick(GROUP_BYTES, OUTSIDE_GROUP_BYTES));
        let Listing { text, doubts } = Listing::take(cx, &wiki, &mut self.waiting, bytes, GROUP_PAGES)?;
        if doubts.is_empty() {
            return Ok(None);
        }
        room.check(history)?;
        let mut refreshing: Vec<String> = doubts.iter().map(|doubt| doubt.page.clone()).collect();
        refreshing.dedup();
        let slugs: Vec<&str> = refreshing.iter().filter_map(|path| Some(wiki.page(path)?.slug.as_str())).collect();
        let title = Some(format!("checking {}", slugs.join(", ")));
        let brief = format!("{text}Give {}, one for each claim.", count(doubts.len(), "verdict"));
        Ok(Some(Draft { title, doubts, ..Draft::new(brief, Group { refreshing, is_last: self.waiting.is_empty() }) }))
    }
}
