//! The loop, against a server that answers every write alike and whose watch the test feeds.
//! Time is paused, so a sleep runs the loop until it has nothing left to do in that time.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::*;
use crate::Denial;
use crate::control::echo::Progress;
use crate::control::{Resource, Write};

/// Wants this many pods whenever it is asked, as a controller with a stale cache would.
struct Insatiable(usize);

impl Reconciler for Insatiable {
    type Key = ();
    type News = ();
    type Action = Write;

    fn observe(&mut self, (): (), touched: &mut BTreeSet<()>) {
        touched.insert(());
    }

    fn is_ready(&self) -> bool {
        true
    }

    fn plan(&mut self, (): &(), _: Timestamp) -> Plan {
        let mut plan = Plan::default();
        plan.slow_start(vec![Write::create(Resource::PODS, json!({})); self.0]);
        plan
    }
}

struct Rig {
    news: mpsc::UnboundedSender<()>,
    watch: Arc<Progress>,
    requests: Arc<AtomicUsize>,
    denials: mpsc::Receiver<Denial>,
}

impl Rig {
    fn start(pods: usize, code: u16, reply: Value) -> Self {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&requests);
        let server = tower::service_fn(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            let body = Body::from(reply.to_string().into_bytes());
            let response = http::Response::builder().status(code).body(body).unwrap();
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let ((deny, denials), (news, mut queue)) = (mpsc::channel(64), mpsc::unbounded_channel());
        let api = Api::new(
            kube::Client::new(server, ""),
            "test",
            deny,
            mpsc::channel(1).0,
            crate::Queues::default(),
        );
        let watch = api.follow(Resource::PODS);
        let queue = futures::stream::poll_fn(move |context| queue.poll_recv(context)).boxed();
        tokio::spawn(async move { reconcile(&api, Insatiable(pods), queue).await });
        Self { news, watch, requests, denials }
    }

    fn refusing(message: &str, cause: &str) -> Self {
        let details = json!({"causes": [{"reason": cause}]});
        Self::start(1000, 403, json!({"code": 403, "message": message, "details": details}))
    }

    /// Gives the loop news and time, and returns how many requests it has made since last asked.
    async fn requests_within(&self, time: Duration) -> usize {
        self.news.send(()).unwrap();
        sleep(time).await;
        self.requests.swap(0, Ordering::Relaxed)
    }
}

const MOMENT: Duration = Duration::from_millis(5);
const MINUTE: Duration = Duration::from_secs(60);
const ABOUT_THE_CALLER: &str = "user \"system:serviceaccount:kube-system:test\" cannot create pods";

#[tokio::test(start_paused = true)]
async fn nothing_is_planned_again_until_the_watch_has_reported_the_writes() {
    let pod = json!({"metadata": {"resourceVersion": "7"}});
    let rig = Rig::start(10, 201, pod.clone());
    assert_eq!(rig.requests_within(MINUTE).await, 10);
    assert_eq!(rig.requests_within(MINUTE).await, 0);
    rig.watch.changed(&pod);
    sleep(MINUTE).await;
    assert_eq!(rig.requests.load(Ordering::Relaxed), 10);
}

#[tokio::test(start_paused = true)]
async fn a_denied_batch_costs_one_request_is_reported_and_is_retried_every_few_seconds() {
    let mut rig = Rig::refusing(ABOUT_THE_CALLER, "");
    assert_eq!(rig.requests_within(MOMENT).await, 1);
    assert_eq!(rig.denials.try_recv().unwrap().message, ABOUT_THE_CALLER);
    rig.requests_within(10 * MINUTE).await;
    assert!((14..=31).contains(&rig.requests_within(MINUTE).await));
}

#[tokio::test(start_paused = true)]
async fn a_broken_bound_is_a_denial_only_if_it_lasts_and_a_quota_never_is() {
    for (message, cause, is_denial) in
        [(ABOUT_THE_CALLER, "ConditionUnmet", true), ("it exceeds a quota", "", false)]
    {
        let mut rig = Rig::refusing(message, cause);
        rig.requests_within(20 * MOMENT).await;
        assert!(rig.denials.is_empty());
        rig.requests_within(MINUTE).await;
        assert_eq!(rig.denials.try_recv().is_ok(), is_denial);
    }
}
