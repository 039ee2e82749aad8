//! The part of CRI v1 that the agent uses, under the specification's names.

mod container;
mod image;
mod sandbox;

use messages::messages;

pub(super) use self::container::*;
pub(super) use self::image::*;
pub(super) use self::sandbox::*;

/// A request, which knows the call that it belongs to.
pub(super) trait Call: prost::Message + 'static {
    type Response: prost::Message + Default + 'static;
    const PATH: &'static str;
}

macro_rules! calls {
    ($($service:ident { $($name:ident($request:ty) -> $response:ty;)* })*) => {$($(
        impl Call for $request {
            type Response = $response;
            const PATH: &'static str =
                concat!("/runtime.v1.", stringify!($service), "/", stringify!($name));
        }
    )*)*};
}

calls! {
    RuntimeService {
        Version(VersionRequest) -> VersionResponse;
        Status(StatusRequest) -> StatusResponse;
        RunPodSandbox(RunPodSandboxRequest) -> RunPodSandboxResponse;
        StopPodSandbox(StopPodSandboxRequest) -> ();
        RemovePodSandbox(RemovePodSandboxRequest) -> ();
        PodSandboxStatus(PodSandboxStatusRequest) -> PodSandboxStatusResponse;
        ListPodSandbox(ListPodSandboxRequest) -> ListPodSandboxResponse;
        CreateContainer(CreateContainerRequest) -> CreateContainerResponse;
        StartContainer(StartContainerRequest) -> ();
        StopContainer(StopContainerRequest) -> ();
        RemoveContainer(RemoveContainerRequest) -> ();
        ListContainers(ListContainersRequest) -> ListContainersResponse;
        ContainerStatus(ContainerStatusRequest) -> ContainerStatusResponse;
        ContainerStats(ContainerStatsRequest) -> ContainerStatsResponse;
        ReopenContainerLog(ReopenContainerLogRequest) -> ();
        ExecSync(ExecSyncRequest) -> ExecSyncResponse;
        Exec(ExecRequest) -> StreamResponse;
        Attach(AttachRequest) -> StreamResponse;
    }
    ImageService {
        ListImages(ListImagesRequest) -> ListImagesResponse;
        ImageStatus(ImageStatusRequest) -> ImageStatusResponse;
        PullImage(PullImageRequest) -> PullImageResponse;
        RemoveImage(RemoveImageRequest) -> ();
    }
}

messages! {
    Int64Value { 1 value: i64 }
    UInt64Value { 1 value: u64 }

    VersionRequest {}
    VersionResponse { 2 runtime_name: string, 3 runtime_version: string }

    StatusRequest { 1 verbose: bool }
    StatusResponse { 1 status: optional RuntimeStatus, 2 info: map, 4 features: optional RuntimeFeatures }
    RuntimeStatus { 1 conditions: repeated RuntimeCondition }
    RuntimeCondition { 1 r#type: string, 2 status: bool, 4 message: string }
    RuntimeFeatures { 1 supplemental_groups_policy: bool }
}
