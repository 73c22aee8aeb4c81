//! What the hooks and the spans learn of an attempt.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::{post, post_service};
use http::StatusCode;
use tokio::sync::mpsc;
use tower_webhook::inbox::{State, TestInbox, Worker};
use tower_webhook::{Outcome, Scheme, Tenant, WebhookLayer};
use tracing::span::{Attributes, Id, Record};
use tracing::{Instrument, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::leases::Doomed;
use super::rig::*;
use crate::support::{SECRET, assert_has, event};

on_each_backend!(attempts_reach_the_hooks_and_keep_their_answers);

fn describe(outcome: &Outcome) -> String {
    let status = outcome.status().map(|status| status.as_u16());
    let (kind, id, attempt) = (
        outcome.kind().as_str(),
        outcome.inbox_id(),
        outcome.attempt(),
    );
    let error = outcome.handler_error().map(ToString::to_string);
    let delivery = outcome.delivery().and_then(|delivery| delivery.id());
    format!(
        "{kind} {id:?} {attempt:?} {status:?} {delivery:?} {:.25}",
        error.unwrap_or_default()
    )
}

async fn attempts_reach_the_hooks_and_keep_their_answers(database: &Database) {
    App::receiving(database.inbox().await, layer())
        .send("a")
        .await;
    let mut doomed = Doomed::start(database, 2).await;
    let _lost = doomed.runs.expect("a#1").await;
    doomed.crash(database).await;

    let (sender, mut lines) = mpsc::unbounded_channel();
    let deaths = sender.clone();
    let layer = layer().on_outcome(move |outcome| sender.send(describe(outcome)).unwrap());
    let mut app = App::with(database, layer, |worker| {
        worker.on_dead(move |event| {
            deaths
                .send(format!(
                    "{} {} {:?}",
                    event.state, event.id, event.last_cause
                ))
                .unwrap();
            panic!("a planned panic");
        })
    })
    .await;
    let mut expect = async |line: &str| assert_eq!(lines.recv().await.unwrap().trim_end(), line);
    expect("failed Some(1) Some(1) None None the attempt never ended:").await;
    app.runs
        .expect("a#2")
        .await
        .answer((StatusCode::CONFLICT, vec![0xff; 5000]));
    expect(r#"failed Some(1) Some(2) Some(409) Some("a") the handler answered 409"#).await;
    app.runs
        .expect("a#3")
        .await
        .answer((StatusCode::GONE, "Ada has left"));
    expect(r#"failed Some(1) Some(3) Some(410) Some("a") the handler answered 410"#).await;
    expect(r#"dead 1 Some("the handler answered 410 Gone")"#).await;

    let run = app.begin("a2").await;
    let id = run.delivery.inbox_id();
    expect(&format!(r#"stored {id:?} None Some(200) Some("a2")"#)).await;
    run.answer("welcome");
    expect(&format!(r#"handled {id:?} Some(1) Some(200) Some("a2")"#)).await;

    let mut attempts = app.inbox.attempts(1).await.unwrap();
    attempts.extend(
        app.inbox
            .attempts(app.wait_for("a2", State::Done).await.id)
            .await
            .unwrap(),
    );
    let kept = attempts.into_iter().map(|attempt| {
        (
            attempt.status.map(u16::from),
            attempt.duration.is_some(),
            attempt.answer.map(Vec::from),
        )
    });
    assert_eq!(
        Vec::from_iter(kept),
        [
            (None, false, None),
            (Some(409), true, Some(vec![0xff; 4096])),
            (Some(410), true, Some("Ada has left".into())),
            (Some(200), true, Some("welcome".into())),
        ]
    );
}

/// Writes down the fields and the links of spans.
struct Spans(Arc<Mutex<String>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Spans {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        *self.0.lock().unwrap() += &format!("{}\n", span.values());
    }

    fn on_record(&self, _: &Id, values: &Record<'_>, _: Context<'_, S>) {
        *self.0.lock().unwrap() += &format!("{values:?}\n");
    }

    fn on_follows_from(&self, span: &Id, cause: &Id, context: Context<'_, S>) {
        let [span, cause] = [span, cause].map(|id| context.span(id).unwrap().name());
        *self.0.lock().unwrap() += &format!("{span} follows {cause}\n");
    }
}

#[tokio::test]
async fn the_span_of_an_attempt_names_its_tenant_and_links_to_the_request() {
    const TRACE: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    let log = Arc::new(Mutex::new(String::new()));
    // With only one subscriber, `tracing` asks whichever thread reaches a span first if it is wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(Spans(log.clone())));

    let inbox = TestInbox::new().await.unwrap();
    let layer = WebhookLayer::builder(Scheme::standard())
        .tenants(async |_| Ok(Some(Tenant::new("acme", [SECRET]))));
    let endpoint = inbox.endpoint(layer.build().unwrap(), Worker::new(post(async || ())));
    let router = Router::new().route("/", post_service(endpoint.unwrap()));
    let mut request = event("a", "{}");
    request
        .headers_mut()
        .insert("traceparent", TRACE.parse().unwrap());
    call(&router, request)
        .instrument(tracing::info_span!("request"))
        .await;
    inbox.run_until_idle().await.unwrap();

    let log = log.lock().unwrap();
    for part in [r#"tenant: "acme""#, "attempt follows request", TRACE] {
        assert_has(&*log, part);
    }
}
