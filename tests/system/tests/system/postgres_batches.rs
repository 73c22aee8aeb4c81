//! What `PostgresStore` sends, and what one call can do to the others in its batch.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use system_tests::{Postgres, Proxy};
use tower_webhook::store::{Claim, Key, PostgresStore, Store, StoreError, StoreErrorKind, Token};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

fn key(number: usize) -> Key {
    Key::new("s", None, &number.to_string())
}

async fn claim(store: &PostgresStore, number: usize, token: u8) -> Result<Claim, StoreError> {
    store
        .claim(key(number), Token::from_bytes([token; 16]), MINUTE)
        .await
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_lone_call_and_a_batch_take_one_round_trip_and_a_copy_writes_nothing() {
    let postgres = Postgres::start(&[
        "fsync=off",
        "autovacuum=off",
        "standard_conforming_strings=off",
    ]);
    let link = Proxy::to(postgres.port);
    let store = PostgresStore::connect(&link.url(&postgres.url()))
        .await
        .unwrap();
    claim(&store, 0, 1).await.unwrap();
    // The first claim has started a purge.
    tokio::time::sleep(Duration::from_secs(1)).await;
    // And the first batch on a connection prepares the statements.
    claim(&store, 0, 1).await.unwrap();

    let before = link.requests();
    assert_eq!(claim(&store, 1, 1).await.unwrap(), Claim::Claimed);
    assert_eq!(link.requests() - before, 1);
    let claims = try_join_all((2..30).map(|number| claim(&store, number, 1)))
        .await
        .unwrap();
    try_join_all((2..30).map(|number| store.complete(key(number), MINUTE)))
        .await
        .unwrap();
    assert_eq!(
        (claims, link.requests() - before),
        (vec![Claim::Claimed; 28], 3)
    );

    // A transaction gets a number with its first write.
    let next_number = || postgres.sql("SELECT txid_snapshot_xmax(txid_current_snapshot())");
    let number = next_number();
    let copies = try_join_all([1, 2].map(|number| claim(&store, number, 2)))
        .await
        .unwrap();
    assert_eq!(
        (copies, next_number()),
        (vec![Claim::Held, Claim::Done], number)
    );
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_call_of_a_batch_gets_its_own_answer_and_one_that_was_given_up_is_not_sent() {
    let postgres = Postgres::start(&["fsync=off"]);
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    store.complete(key(0), MINUTE).await.unwrap();
    claim(&store, 1, 9).await.unwrap();
    assert!(claim(&store, 3, 9).now_or_never().is_none());
    let calls = [(0, 1), (1, 1), (2, 1), (2, 2), (2, 1), (3, 1)];
    let claims = try_join_all(calls.map(|(number, token)| claim(&store, number, token)))
        .await
        .unwrap();
    use Claim::{Claimed, Done, Held};
    assert_eq!(claims, [Done, Held, Claimed, Held, Claimed, Claimed]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_row_that_another_transaction_keeps_locked_fails_its_own_call_alone() {
    let postgres = Postgres::start(&["fsync=off"]);
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    claim(&store, 0, 1).await.unwrap();
    let mut blocker = sqlx::PgPool::connect(&postgres.url())
        .await
        .unwrap()
        .begin()
        .await
        .unwrap();
    sqlx::query("SELECT FROM tower_webhook_leases FOR UPDATE")
        .execute(&mut *blocker)
        .await
        .unwrap();

    let mut claims = join_all((0..200).map(|number| claim(&store, number, 1))).await;
    let error = claims.remove(0).unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    assert!(error.get_ref().is::<sqlx::Error>());
    assert_has(error, "lock timeout");
    assert!(
        claims
            .into_iter()
            .all(|claim| claim.unwrap() == Claim::Claimed)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn replicas_that_batch_the_same_keys_in_any_order_do_not_deadlock() {
    let postgres = Postgres::start(&["fsync=off", "deadlock_timeout=10"]);
    let url = postgres.url();
    let stores = try_join_all((0..4).map(|_| PostgresStore::connect(&url)))
        .await
        .unwrap();
    let replica = async |(seed, store): (u8, &PostgresStore)| {
        let mut rng = fastrand::Rng::with_seed(seed.into());
        let mut wins = 0;
        for round in 0..20 {
            let mut numbers: Vec<usize> = (round * 100..round * 100 + 100).collect();
            rng.shuffle(&mut numbers);
            let attempts = numbers.into_iter().map(async |number| {
                let has_won = claim(store, number, seed).await? == Claim::Claimed;
                store
                    .complete(key(number), MINUTE)
                    .await
                    .map(|()| usize::from(has_won))
            });
            wins += try_join_all(attempts)
                .await
                .unwrap()
                .into_iter()
                .sum::<usize>();
        }
        wins
    };
    let wins: usize = join_all((0..).zip(&stores).map(replica))
        .await
        .into_iter()
        .sum();
    assert_eq!(wins, 2000);
    assert!(!postgres.log().contains("deadlock detected"));
}

#[test]
#[ignore = "needs Postgres"]
fn a_release_does_not_overtake_its_slow_claim() {
    let postgres = Postgres::start(&["fsync=off"]);
    let template = Receiver::template(&[("WEBHOOK_STORE", &postgres.url())]);
    postgres.sql(
        "CREATE SEQUENCE inserts;
         CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN IF nextval(''inserts'') = 1 THEN PERFORM pg_sleep(2.5); END IF; RETURN NULL; END';
         CREATE TRIGGER slow AFTER INSERT ON tower_webhook_leases FOR EACH ROW EXECUTE FUNCTION linger()",
    );
    // A lease that was left behind would outlast the second delivery's wait.
    assert_eq!([template.send("a", ""), template.send("a", "")], [503, 204]);
}

#[test]
#[ignore = "needs Postgres"]
fn a_call_on_a_runtime_that_has_shut_down_does_not_spin_or_block_later_ones() {
    let postgres = Postgres::start(&["fsync=off"]);
    let [first, second] = [(); 2].map(|()| tokio::runtime::Runtime::new().unwrap());
    let store = first
        .block_on(PostgresStore::connect(&postgres.url()))
        .unwrap();
    let handle = first.handle().clone();
    drop(first);
    let caller = store.clone();
    let call = std::thread::spawn(move || {
        let _context = handle.enter();
        assert!(caller.complete(key(0), MINUTE).now_or_never().is_none());
    });
    system_tests::until("the call returns", || call.is_finished().then_some(()));
    call.join().unwrap();
    second.block_on(store.complete(key(0), MINUTE)).unwrap();
}
