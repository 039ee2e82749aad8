//! Removes the images that this agent fetched and that nobody uses.

use std::fs;
use std::time::Duration;

use super::{Images, spec};
use crate::cri::client::Answer;
use crate::cri::proto::{self, ListContainersRequest, RemoveImageRequest};
use crate::host::if_present;
use crate::{ImageId, Result, Step};

impl Images {
    /// See [`Runtime::remove_unused_images`](crate::Runtime::remove_unused_images).
    pub(crate) async fn remove_unused(&self, unused_for: Duration, bytes: u64) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let idle = |image: &proto::Image| {
            let mark = self.mark(&ImageId(image.id.clone()))?;
            let idle = mark.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            (idle >= unused_for && !image.pinned).then_some((idle, mark))
        };
        let mut images = self.all().await?;
        images.sort_by_cached_key(idle);
        // Those of the engine's other users count too.
        let listed = self.client.call(ListContainersRequest::default()).await;
        let containers = listed.to("list containers")?.containers;
        let is_used = |image: &proto::Image| {
            let mut names = containers.iter().flat_map(|each| [&each.image_id, &each.image_ref]);
            names.any(|name| *name == image.id || image.repo_digests.contains(name))
        };
        let mut freed = 0;
        for image in images.iter().rev().filter(|image| !is_used(image)) {
            // It is looked at again, since a pod may have come meanwhile.
            let Some((_, mark)) = idle(image).filter(|_| freed < bytes) else { continue };
            let request = RemoveImageRequest { image: spec(&image.id) };
            self.client.call(request).await.to("remove an unused image")?;
            if_present(fs::remove_file(mark)).step("forget an unused image")?;
            freed += image.size;
        }
        Ok(freed)
    }
}
