//! What a relying party needs to verify service account tokens by itself.

use authority::Authority;
use authority::token::ISSUER;
use http::{Response, StatusCode};
use serde_json::json;

use crate::reply::{self, Body};

/// The OpenID Connect discovery document.
pub(super) fn configuration() -> Response<Body> {
    let document = json!({
        "issuer": ISSUER,
        "jwks_uri": format!("{ISSUER}/openid/v1/jwks"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [authority::token::ALGORITHM],
    });
    reply::json(StatusCode::OK, &document)
}

/// The public keys, as a JSON Web Key Set.
pub(super) fn keys(authority: &Authority) -> Response<Body> {
    let keys = json!({"keys": authority.public_token_keys()});
    reply::whole(StatusCode::OK, "application/jwk-set+json", reply::encode(&keys))
}
