//! The named checks.

use crate::api::{Api, Client};

pub(crate) async fn ask(client: &Client, path: &str) -> (u16, String) {
    let reply = client.get(path).await;
    (reply.code, String::from_utf8_lossy(&reply.bytes).into_owned())
}

#[tokio::test]
async fn checks_can_be_listed_asked_singly_and_left_out() {
    let api = Api::start().await;
    let _never = api.server.wait_for("controllers");
    let report = "[+]ping ok\n[+]store ok\n[-]controllers failed: it has not come up\n\
                  [+]shutdown ok\nreadyz check failed\n";
    for (path, code, text) in [
        ("/readyz", 500, report),
        ("/readyz?exclude=store&exclude=%3Cb%3E", 500, "[+]store excluded: ok\n[-]controllers"),
        ("/readyz?exclude=controllers", 200, "ok"),
        ("/readyz/store", 200, "ok"),
        ("/readyz/controllers", 500, "[-]controllers failed"),
        ("/livez?verbose", 200, "[+]ping ok\n[+]store ok\nlivez check passed\n"),
        ("/livez/controllers", 404, "NotFound"),
        ("/readyz/store/more", 404, "NotFound"),
    ] {
        let (found, page) = ask(&api.admin, path).await;
        assert!(found == code && page.contains(text) && !page.contains("<b>"), "{path}: {page}");
    }
    api.anonymous().get("/readyz/store").await.expect(403);
}

#[tokio::test]
async fn a_server_that_is_withdrawn_is_not_ready_but_lives_and_serves() {
    let api = Api::start().await;
    api.admin.get("/readyz/shutdown").await.expect(200);
    api.server.withdraw();
    for (path, code) in
        [("/readyz", 500), ("/readyz/shutdown", 500), ("/livez", 200), ("/api", 200)]
    {
        api.admin.get(path).await.expect(code);
    }
}
