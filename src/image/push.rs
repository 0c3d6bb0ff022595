//! Sends an image to a registry, with the login that Docker or Podman has for it.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::Client;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use tokio::time::timeout;

use super::{Packed, Reference};
use crate::text::clipped;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Long enough for a credential helper that asks for a passphrase.
const LOGIN_DEADLINE: Duration = Duration::from_mins(2);
const PUSH_DEADLINE: Duration = Duration::from_mins(15);
/// The user name that goes with an identity token, which only Azure's registries give out.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

/// Pushes an image. A registry on this machine is spoken to in plain HTTP, as Docker does.
pub async fn push(image: Packed, name: &Reference, is_plain_http: bool) -> Result<()> {
    let registry = name.registry().to_owned();
    let looking = tokio::task::spawn_blocking({
        let registry = registry.clone();
        move || login(&registry)
    });
    let auth = timeout(LOGIN_DEADLINE, looking).await.context("the credential helper did not finish")???;
    let is_plain_http = is_plain_http || is_local(&registry);
    let client = Client::try_from(ClientConfig {
        protocol: if is_plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
        // Some large registries take no chunks.
        use_monolithic_push: true,
        connect_timeout: Some(CONNECT_DEADLINE),
        ..ClientConfig::default()
    })?;
    let layers = [image.layer];
    let pushing = client.push(name, &layers, image.config, &auth, Some(image.manifest));
    match timeout(PUSH_DEADLINE, pushing).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => Err(explain(error, &registry, auth == RegistryAuth::Anonymous, is_plain_http)),
        Err(_) => bail!("{registry} had not taken the image after 15 min"),
    }
}

fn is_local(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host).trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn login(registry: &str) -> Result<RegistryAuth> {
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    for find in [docker_credential::get_credential, docker_credential::get_podman_credential] {
        match find(server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => return Ok(RegistryAuth::Basic(user, password)),
            Ok(DockerCredential::IdentityToken(token)) => return Ok(RegistryAuth::Basic(TOKEN_USER.into(), token)),
            // A helper fails for a registry that it has no login for.
            Err(
                CredentialRetrievalError::NoCredentialConfigured
                | CredentialRetrievalError::ConfigNotFound
                | CredentialRetrievalError::ConfigReadError
                | CredentialRetrievalError::HelperFailure { .. },
            ) => {}
            Err(error) => bail!("cannot read the login for {registry}: {error}; check ~/.docker/config.json"),
        }
    }
    Ok(RegistryAuth::Anonymous)
}

fn explain(error: OciDistributionError, registry: &str, is_anonymous: bool, is_plain_http: bool) -> anyhow::Error {
    use OciDistributionError::{AuthenticationFailure, RequestError, ServerError, UnauthorizedError};
    let way_out = match &error {
        AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401 | 403, .. } if is_anonymous => {
            "no login for it was found in ~/.docker/config.json or Podman's auth.json; `docker login`, `podman login`, \
             `crane auth login` and the clouds' own commands all write one"
        }
        AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401 | 403, .. } => {
            "log in to it again, as a user who may push to that repository"
        }
        RequestError(_) if !is_plain_http => "check its address, and pass --plain-http if it has no TLS",
        _ => "check its address, and that the repository exists",
    };
    let cause = anyhow::Error::new(error).root_cause().to_string();
    anyhow!("cannot push to {registry} ({}); {way_out}", clipped(cause.trim(), 300))
}
