use std::fs;
use std::os::unix::fs::MetadataExt;

use node::folder::DataFolder;

#[tokio::test]
async fn a_second_agent_is_refused_but_one_that_follows_is_not() {
    let root = tempfile::tempdir().unwrap();
    let first = DataFolder::open(root.path()).await.unwrap();
    let refusal = DataFolder::open(root.path()).await.unwrap_err().to_string();
    assert!(refusal.starts_with("another agent is using"), "{refusal}");

    let (successor, ()) =
        tokio::join!(biased; DataFolder::open(root.path()), async { drop(first) });
    successor.unwrap();
}

#[tokio::test]
async fn other_users_are_kept_out_of_the_pods_folders() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("pods")).unwrap();
    let _folder = DataFolder::open(root.path()).await.unwrap();
    assert_eq!(root.path().join("pods").metadata().unwrap().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn names_from_the_server_cannot_lead_out_of_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = DataFolder::open(root.path()).await.unwrap();
    let pod = folder.pod("0b1c7e52-5a0e-4c0b-9d57-3f1f6f0e8a11").unwrap();
    assert!(pod.volume("data").is_ok() && pod.sub_path("app", 0).is_ok());
    for name in ["", ".", "..", "../other", "/etc", "a/b", "a\0"] {
        assert!(folder.pod(name).is_err(), "{name:?}");
        assert!(pod.volume(name).is_err() && pod.sub_path(name, 0).is_err(), "{name:?}");
    }
}
