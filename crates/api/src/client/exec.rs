//! Opening a WebSocket, with the same trust as any other call.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, Upgraded};
use ring::rand::{SystemRandom, generate};

use super::{Client, Error};
use crate::InstanceId;

impl Client {
    /// Either daemon serves this. The connection then carries the frames of [`crate::exec`].
    pub async fn exec(&self, id: InstanceId) -> Result<Upgraded, Error> {
        let nonce: [u8; 16] =
            generate(&SystemRandom::new()).expect("the kernel has random bytes").expose();
        let request = (self.request(Method::GET, &format!("/v1/instances/{id}/exec")))
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, BASE64_STANDARD.encode(nonce));
        self.send(request).await?.upgrade().await.map_err(|error| self.garbled(error.to_string()))
    }
}
