//! Runs a wiki job on almanac's own loop: takes work from the driver, has an agent do it, and hands it back.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::agents;
use super::context::{Context, open_wiki};
use super::driver::{Checked, Driver, Submission, Work, sum_up};
use super::history::{History, Role};
use super::job::{WikiCommand, WikiJob};
use super::journal::Journal;
use super::lock::{Busy, lock_wiki};
use super::originals::Originals;
use crate::agent::{Agent, Run, Thread};
use crate::api::text_block;
use crate::launch::{Launch, LaunchError};
use crate::session::{Event, Level, Origin, Receipt, Report, Stop};

/// More would mostly wait for each other's reservations under the default cap.
const MAX_AT_ONCE: usize = 4;
const BACK_TO_TASK: &str = "Now finish the work on the first message.";

/// A [`WikiCommand`] without its type, so that one copy of the code below serves every job.
struct Command {
    name: &'static str,
    branch: Option<String>,
    changed_identity: Option<&'static str>,
    plan: Planner,
}

type Planner = Box<dyn FnOnce(&Context, &History, &mut Vec<String>) -> Result<Box<dyn WikiJob>, Stop> + Send>;

pub async fn run<C: WikiCommand>(command: C, launch: Launch) -> Result<Receipt, LaunchError> {
    let (branch, changed_identity) = (command.required_branch(), launch.arguments.changed_identity::<C>());
    let plan: Planner = Box::new(|cx, history, warnings| command.plan(cx, history, warnings));
    run_command(Command { name: C::NAME, branch, changed_identity, plan }, launch).await
}

async fn run_command(command: Command, mut launch: Launch) -> Result<Receipt, LaunchError> {
    launch.client()?;
    if Originals::of(&launch.workspace, launch.session_id()).map_err(LaunchError::failed)?.is_undone() {
        return Err(LaunchError::failed("this session was undone, so it cannot go on; start a new one"));
    }
    let (cx, history) = (Context::new(&launch)?, History::of(&launch.state));
    let (cx, has_begun) = (Context { branch: command.branch, ..cx }, !history.pieces.is_empty());
    // An unfinished session goes on with what it began, so it would never read anything else.
    if let Some(flag) = command.changed_identity.filter(|_| has_begun) {
        return Err(LaunchError::Usage(format!("that session began without this {flag}; pick another key")));
    }
    launch.replaces_prompt = !has_begun;
    let (_lock, planned) = match lock_wiki(&launch).await? {
        Ok(lock) => (Some(lock), launch.unless_halted(plan(command.plan, cx.clone(), history)).await),
        Err(stop) => (None, Err(stop)),
    };
    let (job, idle_reason, warnings) = match planned {
        Ok(planned) => planned.map_err(LaunchError::failed)?,
        Err(stop) => {
            let idle = launch.agent(command.name, String::new(), &[], Vec::new())?;
            return Ok(finish(&*launch.open(idle)?, Err(stop)));
        }
    };
    launch.warnings.extend(warnings);
    if let Some(reason) = idle_reason.filter(|_| !has_begun) {
        return Ok(nothing_to_do(launch, reason));
    }

    let wiki = open_wiki(&cx.workspace).map_err(LaunchError::failed)?;
    super::set_up_wiki(&wiki, &job.writer()).map_err(LaunchError::failed)?;
    let (writer, reviewer) =
        (agents::writer(&launch, &cx, &wiki, &job.writer())?, agents::reviewer(&launch, &cx, &wiki)?);
    if job.writer().is_reviewed_by_driver {
        launch.check_prices(&reviewer)?;
    }
    let follow_up = launch.prompt.take().filter(|_| has_begun);
    let run = launch.open(writer)?;
    let driver = Arc::new(Mutex::new(Driver::new(job, cx, journal_of(&run))));
    let outcome = Crew { run: &run, reviewer, driver }.finish_job(follow_up).await;
    Ok(finish(&run, outcome))
}

type Planned = (Box<dyn WikiJob>, Option<&'static str>, Vec<String>);

async fn plan(planner: Planner, cx: Context, history: History) -> Result<Planned, Stop> {
    off_thread(move || {
        cx.check_branch()?;
        let mut warnings = Vec::new();
        let job = planner(&cx, &history, &mut warnings)?;
        let idle_reason = job.idle_reason(&history);
        Ok((job, idle_reason, warnings))
    })
    .await
}

/// Local work runs on another thread, so that a time limit or a signal need not wait for git or the disk.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T, Stop> + Send + 'static) -> Result<T, Stop> {
    tokio::task::spawn_blocking(work).await.map_err(Stop::failed)?
}

pub fn nothing_to_do(launch: Launch, reason: &str) -> Receipt {
    launch.without_a_run([reason.to_owned()], Report { pages: Some(0), ..Report::default() }, Vec::new())
}

fn journal_of(run: &Run) -> Journal {
    Journal { session: run.session.clone(), workspace: run.workspace.clone() }
}

fn finish(run: &Run, outcome: Result<Report, Stop>) -> Receipt {
    let (report, stop) = (outcome.clone().unwrap_or_default(), outcome.err());
    match sum_up(&journal_of(run), report) {
        Ok(report) => run.finish(stop, report),
        Err(failure) => run.finish(stop.or(Some(failure)), Report { pages: Some(0), ..Report::default() }),
    }
}

/// The agents of one invocation, and the driver that they work for.
struct Crew<'r> {
    run: &'r Arc<Run>,
    reviewer: Agent,
    driver: Arc<Mutex<Driver>>,
}

impl Crew<'_> {
    async fn finish_job(&self, follow_up: Option<String>) -> Result<Report, Stop> {
        let _busy = Busy::begin(&self.run.workspace)?;
        journal_of(self.run).catch_up()?;
        let has_work_left = self.with_driver(|driver| Ok(driver.has_work_left())).await?;
        let owes_an_answer = !has_work_left && self.run.state().main.asked_by == Some(Origin::FollowUp);
        let report = match follow_up {
            Some(prompt) => {
                let (job, id) = (self.run.state().job.clone(), &self.run.session.id);
                let warning = format!("the {job} is still unfinished; `almanac --resume {id}` finishes it");
                self.run.record(has_work_left.then(|| Event::notice(Level::Warning, warning)))?;
                self.run.prompt(vec![text_block(prompt)])?;
                self.answer().await?
            }
            None if owes_an_answer => self.answer().await?,
            None => self.do_all_work().await?,
        };
        self.with_driver(|driver| driver.conclude(report)).await
    }

    async fn answer(&self) -> Result<Report, Stop> {
        let report = self.converse_and_submit(&self.run.main(), None).await?;
        Ok(Report { is_answer: true, ..report })
    }

    /// After a stop no more work is begun, and the work under way may end.
    async fn do_all_work(&self) -> Result<Report, Stop> {
        let (mut running, mut outcome) = (FuturesUnordered::new(), Ok(Report::default()));
        loop {
            // The first reply puts the shared prompt in the cache, where the other conversations then find it.
            let has_replied = self.run.first_reply.is_cancelled();
            let free = if has_replied { MAX_AT_ONCE } else { 1 } - running.len();
            if outcome.is_ok() && free > 0 {
                match self.with_driver(move |driver| driver.next(free)).await {
                    Ok(work) => running.extend(work.into_iter().map(|work| self.perform(work))),
                    Err(stop) => outcome = Err(stop),
                }
            }
            tokio::select! {
                ended = running.next() => match ended {
                    Some(ended) => outcome = outcome.and(ended),
                    None => return outcome,
                },
                () = self.run.first_reply.cancelled(), if !has_replied => {}
            }
        }
    }

    async fn perform(&self, work: Work) -> Result<Report, Stop> {
        let parent = work.header.thread.as_deref();
        if work.is_new && parent.is_none() {
            self.run.log_current_prompt()?;
        }
        let thread = match work.header.role {
            Role::Review(_) => Thread::new(self.run, &self.reviewer, parent, agents::REVIEWER_TURNS),
            Role::Write | Role::Revise(_) => Thread::with_logged_prompt(self.run, parent),
        };
        let thread = thread.with_budget(work.header.budget);
        if thread.with(|conversation| conversation.asked_by == Some(Origin::FollowUp)) {
            thread.tell(Origin::BackToTask, BACK_TO_TASK)?;
        }
        self.converse_and_submit(&thread, Some(work.id)).await
    }

    /// Hands problems back until the driver accepts the piece or, given `None`, the answer to a follow-up.
    async fn converse_and_submit(&self, thread: &Thread<'_>, piece: Option<usize>) -> Result<Report, Stop> {
        loop {
            let (report, cut_short, can_repair) = match thread.converse().await {
                Ok(report) => (report, thread.wrapped_up_at(), thread.can_repair()),
                // One piece of many that reaches a limit of its own keeps its pages, and the job goes on.
                Err(Stop::At(limit)) if thread.is_one_of_many() && self.run.halted().is_none() => {
                    (Report::default(), Some(limit), false)
                }
                Err(stop) => return Err(stop),
            };
            let (seen, repairs) = thread.with(|conversation| (conversation.text_shown(), conversation.checks));
            let done =
                Submission { reply: report.result.clone().unwrap_or_default(), seen, cut_short, repairs, can_repair };
            let submit = move |driver: &mut Driver| match piece {
                Some(id) => driver.submit(id, done),
                None => driver.submit_answer(done),
            };
            match self.with_driver(submit).await? {
                Checked::Accepted => return Ok(report),
                Checked::Problems(problems) => thread.hand_back(&problems, "finish again")?,
            }
        }
    }

    async fn with_driver<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Driver) -> Result<T, Stop> + Send + 'static,
    ) -> Result<T, Stop> {
        let driver = self.driver.clone();
        let work = off_thread(move || step(&mut driver.lock().unwrap_or_else(PoisonError::into_inner)));
        self.run.unless_halted(work).await?
    }
}
