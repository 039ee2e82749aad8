//! Asks the webhook, within a time limit and never too often at once.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::answers::{Answer, Answers};
use super::review::{self, Question};

const MOST_AT_ONCE: usize = 64;

/// How often a lasting failure is reported.
const COMPLAINT_INTERVAL: Duration = Duration::from_mins(1);

/// Posts a JSON body to the webhook. Gives the body of a successful reply, or what went wrong.
pub type WebhookTransport =
    Arc<dyn Fn(String) -> BoxFuture<'static, Result<Bytes, String>> + Send + Sync>;

/// An external authorizer, as one more source of grants.
pub struct WebhookConfig {
    pub transport: WebhookTransport,
    pub timeout: Duration,
    /// How long an answer is remembered, and so how often an open stream is asked about again.
    pub cache_time: Duration,
}

pub(crate) struct Webhook {
    config: WebhookConfig,
    answers: Mutex<Answers>,
    turns: Semaphore,
    last_complaint: Mutex<Option<Instant>>,
}

impl Webhook {
    pub(crate) fn new(config: WebhookConfig) -> Self {
        Self {
            config,
            answers: Mutex::default(),
            turns: Semaphore::new(MOST_AT_ONCE),
            last_complaint: Mutex::default(),
        }
    }

    /// `None` if the webhook gives no answer that can be used. That is never remembered.
    pub(super) async fn ask(&self, question: &Question) -> Option<Answer> {
        if let Some(answer) = self.recall(question) {
            return Some(answer);
        }
        let limit = self.config.timeout;
        let answer = timeout(limit, self.send(question)).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("it said nothing for {limit:?}")));
        answer.inspect_err(|why| self.complain(why)).ok()
    }

    fn recall(&self, question: &Question) -> Option<Answer> {
        self.answers.lock().get(question, Instant::now())
    }

    async fn send(&self, question: &Question) -> Result<Answer, String> {
        let _turn = self.turns.acquire().await.map_err(|closed| closed.to_string())?;
        // Someone ahead in the line may have had the same question.
        if let Some(answer) = self.recall(question) {
            return Ok(answer);
        }
        let asked = Instant::now();
        let grant = review::grant(&(self.config.transport)(question.to_string()).await?)?;
        let answer = Answer { grant, until: asked + self.config.cache_time };
        self.answers.lock().keep(question, &answer, Instant::now());
        Ok(answer)
    }

    fn complain(&self, why: &str) {
        let mut last = self.last_complaint.lock();
        if last.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("the authorization webhook fails, and so grants nothing: {why}");
        }
    }
}
