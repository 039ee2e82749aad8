//! Images.

use messages::messages;

use super::Int64Value;

messages! {
    ImageSpec { 1 image: string }
    Image {
        1 id: string,
        2 repo_tags: repeated string,
        3 repo_digests: repeated string,
        4 size: u64,
        5 uid: optional Int64Value,
        6 username: string,
        8 pinned: bool,
    }

    ListImagesRequest {}
    ListImagesResponse { 1 images: repeated Image }
    ImageStatusRequest { 1 image: optional ImageSpec }
    ImageStatusResponse { 1 image: optional Image }

    PullImageRequest { 1 image: optional ImageSpec, 2 auth: optional AuthConfig }
    AuthConfig { 1 username: string, 2 password: string, 4 server_address: string }
    PullImageResponse { 1 image_ref: string }
    RemoveImageRequest { 1 image: optional ImageSpec }
}
