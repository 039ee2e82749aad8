//! How a command ended, which travels as a Status.

use serde_json::{Value, json};

use crate::one_line;

const NON_ZERO: &str = "NonZeroExitCode";
const EXIT_CODE: &str = "ExitCode";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Exited(i32),
    /// It could not be run, or was lost. The reason is one line.
    Failed(String),
}

impl Outcome {
    /// Anything but a clear success or exit code is a failure.
    pub(super) fn from_status(json: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(json).unwrap_or_default();
        if status["status"] == "Success" {
            return Self::Exited(0);
        }
        let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
        let code = (causes.find(|cause| cause["reason"] == EXIT_CODE))
            .filter(|_| status["reason"] == NON_ZERO)
            .and_then(|cause| cause["message"].as_str()?.parse::<u8>().ok());
        match (code, status["message"].as_str()) {
            (Some(code @ 1..), _) => Self::Exited(code.into()),
            (_, Some(message)) => Self::Failed(one_line(message.as_bytes())),
            _ => Self::Failed("the connection to the container was lost".into()),
        }
    }

    pub(super) fn status(&self) -> String {
        let mut status = match self {
            Self::Exited(0) => json!({"status": "Success"}),
            Self::Exited(code) => json!({
                "status": "Failure",
                "message": self.text(),
                "reason": NON_ZERO,
                "details": {"causes": [{"reason": EXIT_CODE, "message": code.to_string()}]},
            }),
            Self::Failed(message) => {
                json!({"status": "Failure", "message": message, "reason": "InternalError", "code": 500})
            }
        };
        status["metadata"] = json!({});
        status.to_string()
    }

    /// All that versions before 4 say.
    pub(super) fn text(&self) -> String {
        match self {
            Self::Exited(0) => String::new(),
            Self::Exited(code) => format!("command terminated with non-zero exit code: {code}"),
            Self::Failed(message) => message.clone(),
        }
    }
}
