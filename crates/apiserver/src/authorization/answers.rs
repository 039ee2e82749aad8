//! The webhook's recent answers.

use std::collections::HashMap;

use tokio::time::Instant;

use super::review::Question;

/// With the longest question, these make about 4 MiB.
const MOST_ANSWERS: usize = 2048;
const LONGEST_QUESTION: usize = 2 << 10;

#[derive(Clone)]
pub(super) struct Answer {
    /// The reason for a yes, or `None` for a no.
    pub(super) grant: Option<String>,
    /// When the question must be asked again.
    pub(super) until: Instant,
}

#[derive(Default)]
pub(super) struct Answers(HashMap<Question, Answer>);

impl Answers {
    pub(super) fn get(&self, question: &Question, now: Instant) -> Option<Answer> {
        self.0.get(question).filter(|answer| answer.until > now).cloned()
    }

    pub(super) fn keep(&mut self, question: &Question, answer: &Answer, now: Instant) {
        if self.0.len() >= MOST_ANSWERS {
            // Forgetting costs only a question. Freeing half makes this rare.
            let mut room = MOST_ANSWERS / 2;
            self.0.retain(|_, kept| {
                let stays = kept.until > now && room > 0;
                room -= usize::from(stays);
                stays
            });
        }
        if question.len() <= LONGEST_QUESTION {
            self.0.insert(question.clone(), answer.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn answers_expire_and_neither_many_nor_long_questions_grow_the_cache() {
        let (mut answers, now) = (Answers::default(), Instant::now());
        let answer = Answer { grant: None, until: now + Duration::from_secs(1) };
        let (last, long) = (Question::from("last"), "x".repeat(LONGEST_QUESTION + 1).into());
        let many = (0..3 * MOST_ANSWERS).map(|number| number.to_string().into());
        for question in many.chain([last.clone(), Question::clone(&long)]) {
            answers.keep(&question, &answer, now);
            assert!(answers.0.len() <= MOST_ANSWERS);
        }
        assert!(answers.get(&last, now).is_some());
        assert!(answers.get(&last, answer.until).is_none());
        assert!(answers.get(&long, now).is_none());
    }
}
