//! The `Accept` header.

use http::{HeaderMap, header};

/// One entry, such as `application/json;as=Table;g=meta.k8s.io;v=v1`.
#[derive(Clone, Copy)]
pub(crate) struct MediaRange<'a>(&'a str);

/// What the client takes, best first.
pub(crate) fn accepted(headers: &HeaderMap) -> Vec<MediaRange<'_>> {
    let values = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut ranges: Vec<_> = values
        .flat_map(|value| value.split(','))
        .filter(|range| !range.trim().is_empty())
        .map(MediaRange)
        .collect();
    if ranges.is_empty() {
        ranges.push(MediaRange("*/*"));
    }
    let quality = |range: &MediaRange| range.parameter("q").parse().unwrap_or(1.0_f32);
    ranges.sort_by(|a, b| quality(b).total_cmp(&quality(a)));
    ranges
}

impl<'a> MediaRange<'a> {
    pub(crate) fn media_type(self) -> &'a str {
        self.0.split(';').next().unwrap_or_default().trim()
    }

    pub(crate) fn takes_json(self) -> bool {
        matches!(self.media_type(), super::JSON | "application/*" | "*/*")
    }

    /// A parameter's value, or `""`.
    pub(crate) fn parameter(self, name: &str) -> &'a str {
        let mut parameters =
            self.0.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        parameters.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim())
    }
}
