//! Over random clusters, what is explained is what happens.

use std::collections::BTreeMap;

use objects::meta::Meta;
use serde_json::{Value, json};

use super::random::{self, Caller};
use super::{CAN_I, WHO_CAN, own};

const CLUSTERS: u64 = 4;
const REQUESTS: usize = 30;

#[tokio::test]
async fn can_i_and_who_can_agree_with_the_real_request() {
    let mut seen = BTreeMap::<_, usize>::new();
    for seed in 0..CLUSTERS {
        let mut random = fastrand::Rng::with_seed(seed);
        let (api, callers) = random::cluster(&mut random).await;
        for _ in 0..REQUESTS {
            let asked = random::request(&mut random);
            let spec = json!({"resourceAttributes": asked});
            let holders = api.admin.post(WHO_CAN, &spec).await.expect(200);
            for caller in &callers {
                let mut question = caller.named.clone();
                question["resourceAttributes"] = asked.clone();
                let told = api.admin.post(CAN_I, &question).await.expect(200);
                let status = random::make(&caller.client, &asked).await;
                let context = format!("cluster {seed}: {question} got {status}, but {told}");

                // Every object exists, so a 404 is a refusal too.
                let (is_done, is_refused) = (status < 300, matches!(status, 403 | 404));
                let (allowed, conditional) = (told.flag("/allowed"), told.flag("/conditional"));
                let agrees =
                    if allowed { is_done || conditional && is_refused } else { is_refused };
                assert!(agrees, "{context}");
                assert!(told.has(if allowed { "/grant" } else { "/obstacles/0" }), "{context}");
                assert_listed(caller, &told, &holders, &context);
                if random.u8(..4) == 0 {
                    let own = own(&caller.client, &spec).await;
                    for field in ["allowed", "conditions", "grant", "obstacles"] {
                        assert_eq!(own[field], told[field], "{context}");
                    }
                }
                *seen.entry((caller.class, allowed)).or_default() += usize::from(!conditional);
            }
        }
    }
    // Each class of caller has had a plain yes and a plain no, and often.
    assert!(seen.len() == 10 && seen.values().all(|count| *count >= 20), "{seen:?}");
}

fn assert_listed(caller: &Caller, told: &Value, who_can: &Value, context: &str) {
    let lists =
        |subject: &Value| who_can.items("/holders").iter().any(|it| it["subject"] == *subject);
    if matches!(caller.class, "node" | "scoped pod") {
        assert_eq!(lists(&told["subject"]), told.flag("/allowed"), "{context} and {who_can}");
    } else if told.flag("/allowed") {
        assert!(lists(&told["grant"]["subject"]), "{context} and {who_can}");
    } else {
        assert!(!lists(&told["subject"]), "{context} and {who_can}");
    }
}
