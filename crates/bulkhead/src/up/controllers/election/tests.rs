use std::convert::Infallible;
use std::sync::Arc;

use http::{Method, Request, Response};
use kube::client::Body;
use tokio::sync::{Mutex, watch};

use super::*;

const DURATION: Duration = Duration::from_secs(20);

/// A server that keeps one Lease, and the candidates' tasks.
#[derive(Default)]
struct Arena {
    lease: Mutex<Option<Value>>,
    /// The candidate whose requests hang.
    cut_off: watch::Sender<&'static str>,
    /// Whose tasks are running.
    leaders: watch::Sender<Vec<&'static str>>,
}

struct Leading(Arc<Arena>, &'static str);

impl Drop for Leading {
    fn drop(&mut self) {
        self.0.leaders.send_modify(|leaders| leaders.retain(|name| *name != self.1));
    }
}

impl Arena {
    async fn answer(&self, name: &str, request: Request<Body>) -> Response<Body> {
        self.cut_off.subscribe().wait_for(|cut_off| *cut_off != name).await.unwrap();
        let method = request.method().clone();
        let body = request.into_body().collect_bytes().await.unwrap();
        // Lets a rival read the same version before either writes.
        sleep(Duration::from_millis(5)).await;
        let mut stored = self.lease.lock().await;
        let version = stored.as_ref().map_or("", Meta::resource_version);
        let code = match serde_json::from_slice::<Value>(&body) {
            _ if method == Method::GET => stored.as_ref().map_or(404, |_| 200),
            Ok(mut lease) if lease.resource_version() == version => {
                lease["metadata"]["resourceVersion"] = format!("{version}+").into();
                *stored = Some(lease);
                200
            }
            _ => 409,
        };
        Response::builder()
            .status(code)
            .body(json!(*stored).to_string().into_bytes().into())
            .unwrap()
    }

    fn enter(
        self: &Arc<Self>,
        name: &'static str,
    ) -> (CancellationToken, tokio::task::JoinHandle<()>) {
        let arena = Arc::clone(self);
        let server = tower::service_fn(move |request| {
            let arena = Arc::clone(&arena);
            async move { Ok::<_, Infallible>(arena.answer(name, request).await) }
        });
        let arena = Arc::clone(self);
        let start = move || {
            arena.leaders.send_modify(|leaders| leaders.push(name));
            let leading = Leading(Arc::clone(&arena), name);
            JoinSet::from_iter([async move {
                let _leading = leading;
                std::future::pending().await
            }])
        };
        let candidate = Candidate::new(Api::new(kube::Client::new(server, "")), name, DURATION);
        let stop = CancellationToken::new();
        (stop.clone(), tokio::spawn(candidate.campaign(start, stop)))
    }

    /// Who leads in the course of `time`, with each change.
    async fn history(&self, time: Duration) -> Vec<String> {
        let mut leaders = self.leaders.subscribe();
        let (mut history, end) = (vec![leaders.borrow().concat()], Instant::now() + time);
        while timeout_at(end, leaders.changed()).await.is_ok() {
            history.push(leaders.borrow_and_update().concat());
        }
        history
    }
}

/// An arena in which `a` leads and `b` waits.
async fn contest() -> (Arc<Arena>, CancellationToken) {
    let arena = Arc::<Arena>::default();
    let (stop, _) = arena.enter("a");
    sleep(DURATION / 100).await;
    arena.enter("b");
    assert_eq!(arena.history(10 * DURATION).await, ["a"]);
    (arena, stop)
}

#[tokio::test(start_paused = true)]
async fn of_two_that_start_together_one_leads() {
    let arena = Arc::<Arena>::default();
    let _both = ["a", "b"].map(|name| arena.enter(name));
    let history = arena.history(10 * DURATION).await;
    assert!(history == ["", "a"] || history == ["", "b"], "{history:?}");
}

#[tokio::test(start_paused = true)]
async fn leader_that_cannot_renew_stops_before_its_rival_starts() {
    let (arena, _) = contest().await;
    arena.cut_off.send_replace("a");
    assert_eq!(arena.history(2 * DURATION).await, ["a", "", "b"]);
    arena.cut_off.send_replace("");
    assert_eq!(arena.history(10 * DURATION).await, ["b"]);
    arena.cut_off.send_replace("b");
    assert_eq!(arena.history(2 * DURATION).await, ["b", "", "a"]);
}

#[tokio::test(start_paused = true)]
async fn short_interruption_or_a_deleted_lease_changes_no_leader() {
    let (arena, _) = contest().await;
    arena.cut_off.send_replace("a");
    arena.lease.lock().await.take();
    assert_eq!(arena.history(DURATION / 3).await, ["a"]);
    arena.cut_off.send_replace("");
    assert_eq!(arena.history(10 * DURATION).await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn leader_that_is_stopped_hands_over_without_the_wait() {
    let (arena, stop) = contest().await;
    stop.cancel();
    assert_eq!(arena.history(DURATION / 4).await, ["a", "", "b"]);
}

#[tokio::test(start_paused = true)]
async fn leader_that_was_killed_resumes_its_own_lease_at_once() {
    let arena = Arc::<Arena>::default();
    let (_, first_run) = arena.enter("a");
    sleep(DURATION).await;
    first_run.abort();
    sleep(DURATION / 100).await;
    arena.enter("a");
    assert_eq!(arena.history(DURATION / 100).await, ["", "a"]);
}
