//! A real database cannot be stopped at a chosen statement. Here each statement waits until the test
//! answers it, and the clock is paused.

use std::thread;

use futures_util::FutureExt;
use tokio::runtime::Builder;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing_subscriber::fmt::writer::MakeWriterExt;

use super::*;
use crate::sql::list;

const MOMENT: Duration = Duration::from_millis(1);
const GRACE: Duration = Duration::from_secs(5);
const LOCKED: &str = "a row is locked";
const FULL: &str = "the disk is full";

struct Row {
    id: usize,
    size: usize,
}

impl Write for Row {
    type Output = usize;
    type Destination = Scripted;

    async fn send(rows: &[Self], (): (), destination: &Scripted) -> Result<Vec<usize>, StoreError> {
        let ids: Vec<usize> = rows.iter().map(|row| row.id).collect();
        destination.run(list(&ids)).await?;
        destination.run("commit".into()).await?;
        Ok(ids)
    }

    fn size(&self) -> usize {
        self.size
    }
}

/// `begin`, `commit`, or the ids of the rows to write.
struct Statement {
    text: String,
    reply: oneshot::Sender<Result<(), StoreError>>,
}

impl Statement {
    fn succeed(self) {
        self.reply.send(Ok(())).unwrap();
    }

    fn fail(self, cause: &str) {
        let obstacle = match cause {
            LOCKED => Some(Obstacle::Locked),
            FULL => Some(Obstacle::Full),
            _ => None,
        };
        self.reply
            .send(Err(StoreError::new(cause).with_obstacle(obstacle)))
            .unwrap();
    }
}

struct Scripted(mpsc::UnboundedSender<Statement>);

impl Scripted {
    async fn run(&self, text: String) -> Result<(), StoreError> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Statement { text, reply }).unwrap();
        answer.await.unwrap()
    }
}

impl Destination for Scripted {
    type Session = ();

    const GRACE: Duration = GRACE;
    const OPENS_FIRST: bool = true;

    async fn open(&self) -> Result<(), StoreError> {
        self.run("begin".into()).await
    }

    async fn give_back(&self, (): ()) -> Result<(), StoreError> {
        self.run("commit".into()).await
    }
}

type Caller = JoinHandle<Result<usize, StoreError>>;

struct Script {
    batcher: Arc<Batcher<Row>>,
    statements: mpsc::UnboundedReceiver<Statement>,
}

impl Script {
    fn new() -> Self {
        let (sender, statements) = mpsc::unbounded_channel();
        Self {
            batcher: Batcher::new(Scripted(sender)),
            statements,
        }
    }

    async fn write_sized(&self, id: usize, size: usize) -> Caller {
        let batcher = self.batcher.clone();
        let caller = tokio::spawn(async move { batcher.write(Row { id, size }).await });
        sleep(MOMENT).await;
        caller
    }

    async fn write(&self, id: usize) -> Caller {
        self.write_sized(id, 0).await
    }

    async fn write_all(&self, ids: impl IntoIterator<Item = usize>) -> Vec<Caller> {
        let mut callers = Vec::new();
        for id in ids {
            callers.push(self.write(id).await);
        }
        callers
    }

    /// The next statement, once every task has gone as far as it can.
    async fn next(&mut self) -> Option<Statement> {
        sleep(MOMENT).await;
        self.statements.try_recv().ok()
    }

    async fn expect(&mut self, text: &str) -> Statement {
        let statement = self.next().await.expect(text);
        assert_eq!(statement.text, text);
        statement
    }

    async fn expect_none(&mut self) {
        assert_eq!(self.next().await.map(|statement| statement.text), None);
    }

    async fn allow(&mut self, texts: &[&str]) {
        for text in texts {
            self.expect(text).await.succeed();
        }
    }
}

/// The id that the caller got, the text of its error, or `waiting`.
async fn answer(caller: &mut Caller) -> String {
    sleep(MOMENT).await;
    match caller.now_or_never().map(Result::unwrap) {
        Some(Ok(id)) => id.to_string(),
        Some(Err(error)) => error.to_string(),
        None => "waiting".into(),
    }
}

#[tokio::test(start_paused = true)]
async fn writes_share_a_transaction_and_are_answered_only_after_its_commit() {
    let mut script = Script::new();
    let mut callers = script.write_all([1, 2]).await;
    script.allow(&["begin", "1,2"]).await;
    let commit = script.expect("commit").await;
    assert_eq!(answer(&mut callers[0]).await, "waiting");
    commit.succeed();
    assert_eq!(answer(&mut callers[0]).await, "1");
    assert_eq!(answer(&mut callers[1]).await, "2");
    script.expect_none().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_commit_fails_every_write_and_may_have_executed() {
    let mut script = Script::new();
    let callers = script.write_all([1, 2]).await;
    script.allow(&["begin", "1,2"]).await;
    script.expect("commit").await.fail("no reply");
    script.expect_none().await;
    for caller in callers {
        let error = caller.await.unwrap().unwrap_err();
        assert_eq!(error.to_string(), "no reply");
        assert!(error.may_have_executed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_third_transaction_waits_for_the_end_of_another() {
    let mut script = Script::new();
    let _first = script.write(1).await;
    script.allow(&["begin"]).await;
    let first = script.expect("1").await;
    let _second = script.write(2).await;
    script.allow(&["begin"]).await;
    let second = script.expect("2").await;
    let _third = script.write(3).await;
    script.expect_none().await;

    first.succeed();
    script.allow(&["commit"]).await;
    let begin = script.expect("begin").await;
    // The transaction that has just begun will take the write, so there is no need for one more.
    second.succeed();
    script.allow(&["commit"]).await;
    script.expect_none().await;
    begin.succeed();
    script.allow(&["3", "commit"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_limited_in_writes_and_the_rest_starts_at_once() {
    let mut script = Script::new();
    let _callers = script.write_all(0..513).await;
    script.allow(&["begin"]).await;
    let _first = script.expect(&list(0..512)).await;
    script.allow(&["begin", "512"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_limited_in_bytes_and_a_write_above_the_limit_still_passes() {
    let mut script = Script::new();
    let mut callers = Vec::new();
    for (id, mebibytes) in [(1, 3), (2, 1), (3, 25), (4, 1)] {
        callers.push(script.write_sized(id, mebibytes << 20).await);
    }
    script.allow(&["begin"]).await;
    let _first = script.expect("1,2").await;
    script.allow(&["begin", "3", "commit", "begin", "4"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_given_up_is_not_sent() {
    let mut script = Script::new();
    let callers = script.write_all([1, 2, 3]).await;
    callers[1].abort();
    script.allow(&["begin", "1,3", "commit"]).await;

    script.write(4).await.abort();
    script.allow(&["begin", "commit"]).await;
}

#[tokio::test(start_paused = true)]
async fn writes_that_were_given_up_do_not_pile_up_during_an_outage() {
    let script = Script::new();
    for id in 0..100 {
        script.write(id).await.abort();
    }
    assert_eq!(script.batcher.queue.lock().lanes[0].waiting.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_that_cannot_begin_fails_only_the_writes_that_came_before_it() {
    let mut script = Script::new();
    let early = script.write(1).await;
    let mut late = script.write(2).await;
    script.expect("begin").await.fail("refused");
    script.allow(&["begin", "2", "commit"]).await;
    assert_eq!(answer(&mut late).await, "2");
    let error = early.await.unwrap().unwrap_err();
    assert_eq!(error.to_string(), "refused");
    assert!(!error.may_have_executed());
}

#[tokio::test(start_paused = true)]
async fn a_locked_row_fails_only_its_own_write() {
    let mut script = Script::new();
    let mut callers = script.write_all(0..100).await;
    let mut transactions = 0;
    while let Some(statement) = script.next().await {
        transactions += usize::from(statement.text == "begin");
        assert!(transactions <= 2 * PARTS);
        if statement.text.split(',').any(|id| id == "42") {
            statement.fail(LOCKED);
        } else {
            statement.succeed();
        }
    }
    assert_eq!(answer(&mut callers.remove(42)).await, LOCKED);
    for (id, caller) in (0..42).chain(43..).zip(&mut callers) {
        assert_eq!(answer(caller).await, id.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_meets_a_full_disk_is_tried_once_more() {
    let mut script = Script::new();
    let mut callers = script.write_all([1, 2]).await;
    for _ in 0..2 {
        script.allow(&["begin"]).await;
        script.expect("1,2").await.fail(FULL);
    }
    script.expect_none().await;
    assert_eq!(answer(&mut callers[1]).await, FULL);
}

#[tokio::test(start_paused = true)]
async fn a_part_of_a_split_batch_that_cannot_begin_fails_no_other_part() {
    let mut script = Script::new();
    let mut callers = script.write_all([1, 2]).await;
    script.allow(&["begin"]).await;
    script.expect("1,2").await.fail(LOCKED);
    script.expect("begin").await.fail("refused");
    script.allow(&["begin", "2", "commit"]).await;
    assert_eq!(answer(&mut callers[0]).await, "refused");
    assert_eq!(answer(&mut callers[1]).await, "2");
}

#[tokio::test(start_paused = true)]
async fn a_silent_database_is_given_up_and_logged_soon_after_the_last_caller_has_left() {
    let log = tempfile::NamedTempFile::new().unwrap();
    // With a subscriber for this thread alone, another test could switch off a shared call site.
    let test = thread::current().id();
    let writer = log.reopen().unwrap();
    let writer = writer.with_filter(move |_| thread::current().id() == test);
    tracing_subscriber::fmt().with_writer(writer).init();
    let mut script = Script::new();
    let callers = script.write_all([1, 2]).await;
    script.allow(&["begin"]).await;
    let statement = script.expect("1,2").await;
    callers[0].abort();
    sleep(GRACE * 2).await;
    callers[1].abort();
    sleep(GRACE - MOMENT).await;
    assert!(!statement.reply.is_closed());
    sleep(MOMENT * 2).await;
    assert!(statement.reply.is_closed());

    // An error that reaches a caller is left for that caller to log.
    let _caller = script.write(3).await;
    script.expect("begin").await.fail("refused");
    script.expect_none().await;
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("did not answer") && !log.contains("refused"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_database_is_given_up_even_if_a_caller_never_leaves() {
    let mut script = Script::new();
    let mut caller = script.write(1).await;
    script.allow(&["begin"]).await;
    let _statement = script.expect("1").await;
    sleep(BATCH_LIMIT).await;
    assert!(answer(&mut caller).await.contains("did not answer"));
}

#[test]
fn a_runtime_that_shuts_down_leaves_the_batcher_usable_in_another() {
    let runtime = || {
        let mut builder = Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let mut script = Script::new();
    for id in 0..=Row::LANES[0].batches {
        let _begin = runtime().block_on(async {
            let _caller = script.write(id).await;
            script.expect("begin").await
        });
    }
}
