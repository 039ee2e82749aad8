//! Node scoping as webhooks for a stock cluster.
