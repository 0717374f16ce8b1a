//! The ways between a command's network and the host's.

use std::io;
use std::net::{Shutdown, TcpListener};
use std::sync::{Arc, Mutex};

use stockade_policy::reach::{LOCALHOST, Reach, Site, Upstream};
use stockade_policy::{Host, Isolation, Network, Plan};
use stockade_proxy::{Proxy, Service, Ticket, Worker};
use stockade_sandbox::{Denial, DenialKind, Loopback, quoted};

use crate::Error;

/// The loopback of one run, or of all that share it, and what listens on it for the host.
pub(crate) struct Gateway {
    kind: (Network, Isolation),
    reach: Reach,
    loopback: Option<Arc<Loopback>>,
    /// With its port.
    proxy: Option<(Arc<Proxy>, u16)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The proxy's, on the host's loopback. They listen before the first command starts.
    listeners: Vec<TcpListener>,
    worker: Option<Worker>,
}

/// One run's use of a [`Gateway`].
pub(crate) struct Pass {
    gateway: Option<Arc<Gateway>>,
    ticket: Option<Ticket>,
}

impl Gateway {
    /// It starts no thread, because a stand-in is quickest to copy while it has only one.
    pub fn open(plan: &Plan, is_shared: bool) -> Result<Gateway, Error> {
        let reach = &plan.reach;
        // Only tried: where the ports are the host's, the command itself is to listen there.
        reach.publish.iter().try_for_each(|&port| publish(port).map(drop))?;
        let (mut ports, mut proxy, mut state) = (reach.local_ports(), None, State::default());
        if !reach.hosts.is_empty() || (reach.always_proxy && plan.network == Network::None) {
            let rules = Proxy::new(reach).map_err(Error::io("use your own proxy for --allow-host"))?;
            let is_named = |port| ports.contains(&port) || reach.publish.contains(&port);
            let (listeners, port) = listen_anywhere(is_named).map_err(Error::io("listen for the proxy"))?;
            (proxy, state.listeners) = (Some((rules, port)), listeners);
            ports.push(port);
        }
        let is_lasting = is_shared || !reach.publish.is_empty();
        let loopback = (is_lasting || !ports.is_empty()).then(|| Arc::new(Loopback::new(ports, is_lasting)));
        Ok(Gateway { kind: kind(plan), reach: reach.clone(), loopback, proxy, state: state.into() })
    }

    /// Whether a run of `plan` can use it, and would get no more by it than its plan allows.
    pub fn fits(&self, plan: &Plan) -> bool {
        let (own, other) = (&self.reach, &plan.reach);
        self.kind == kind(plan)
            && (&own.hosts, &own.publish, &own.upstream) == (&other.hosts, &other.publish, &other.upstream)
            && own.always_proxy == other.always_proxy
    }

    pub fn loopback(&self) -> Option<&Loopback> {
        self.loopback.as_deref()
    }

    /// Adds to the plan's variables what the command needs to use it. Those that are set stay as they are.
    pub fn admit(self: &Arc<Self>, plan: &mut Plan) -> Result<Pass, Error> {
        let mut pass = Pass { gateway: Some(self.clone()), ticket: None };
        let Some((proxy, port)) = &self.proxy else { return Ok(pass) };
        let url =
            pass.ticket.insert(proxy.admit().map_err(Error::io("make the proxy's password"))?).url(*port);
        let variables: [(&[&str], &str); 5] = [
            (&["HTTP_PROXY", "http_proxy"], &url),
            // Without its own variable, cargo would prefer a proxy in the user's config.
            (&["HTTPS_PROXY", "https_proxy", "CARGO_HTTP_PROXY"], &url),
            (&["ALL_PROXY", "all_proxy"], &url),
            (&["NO_PROXY", "no_proxy"], "localhost,127.0.0.1,::1"),
            (&["NODE_USE_ENV_PROXY"], "1"),
        ];
        for (names, value) in variables {
            let names = names.iter().map(Host::variable_name);
            if !names.clone().any(|name| plan.env.contains_key(&name)) {
                plan.env.extend(names.map(|name| (name, value.into())));
            }
        }
        Ok(pass)
    }

    /// Starts to serve, once it is known whose loopback the commands are on.
    fn serve(&self) -> Result<(), Error> {
        let mut state = stockade_sandbox::lock(&self.state);
        let Some(loopback) = self.loopback.as_ref().filter(|_| state.worker.is_none()) else { return Ok(()) };
        let mut services = Vec::new();
        if loopback.is_own() {
            for &port in &self.reach.publish {
                let loopback = loopback.clone();
                let [v4, v6] = LOCALHOST.map(|address| (address, port).into());
                let connect = Service::Command(Arc::new(move || {
                    loopback.connect(v4).or_else(|_| loopback.connect(v6))
                }));
                services.extend(publish(port)?.into_iter().map(|listener| (listener, connect.clone())));
            }
            state.listeners = loopback.take_listeners();
        }
        for listener in state.listeners.drain(..) {
            let service = match (listener.local_addr().map_err(Error::io("find a port"))?.port(), &self.proxy)
            {
                (port, Some((proxy, own))) if port == *own => Service::Proxy(proxy.clone()),
                (port, _) => Service::Host(port),
            };
            services.push((listener, service));
        }
        if !services.is_empty() {
            state.worker = Some(Worker::start(services).map_err(Error::io("start the proxy"))?);
        }
        Ok(())
    }
}

impl Pass {
    /// The command has started.
    pub fn start(&mut self) -> Result<(), Error> {
        self.gateway.as_ref().map_or(Ok(()), |gateway| gateway.serve())
    }

    /// The tree has ended. Returns what it was refused.
    pub fn end(&mut self) -> Vec<Denial> {
        // Unless it is shared, this delivers the command's last bytes and frees the ports.
        self.gateway = None;
        let blocked = self.ticket.take().into_iter().flat_map(|ticket| ticket.blocked());
        let grant = |rule: String| format!("--allow-host {}", quoted(&rule));
        blocked
            .map(|it| Denial { kind: DenialKind::Network, target: it.target, grant: it.rule.map(grant) })
            .collect()
    }
}

/// For some plans `auto` means `landlock`, whose loopback is not that of the others.
fn kind(plan: &Plan) -> (Network, Isolation) {
    let is_auto = cfg!(target_os = "linux") && plan.isolation == Isolation::Auto;
    (
        plan.network,
        if is_auto && plan.missing_denial().is_some() { Isolation::Landlock } else { plan.isolation },
    )
}

fn publish(port: u16) -> Result<Vec<TcpListener>, Error> {
    listen(port)
        .map(|(listeners, _)| listeners)
        .map_err(Error::io(format_args!("listen for --publish {port}")))
}

/// A back end opens a port at both of `localhost`'s addresses, so nobody else may have it at either.
fn listen(port: u16) -> io::Result<(Vec<TcpListener>, u16)> {
    let v4 = TcpListener::bind((LOCALHOST[0], port))?;
    let port = v4.local_addr()?.port();
    match TcpListener::bind((LOCALHOST[1], port)) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        // The host may have no IPv6.
        v6 => Ok(([v4].into_iter().chain(v6).collect(), port)),
    }
}

fn listen_anywhere(is_named: impl Fn(u16) -> bool) -> io::Result<(Vec<TcpListener>, u16)> {
    let is_taken = |tried: &io::Result<(_, u16)>| match tried {
        Ok((_, port)) => is_named(*port),
        Err(error) => error.kind() == io::ErrorKind::AddrInUse,
    };
    (0..100).map(|_| listen(0)).find(|tried| !is_taken(tried)).unwrap_or(Err(io::ErrorKind::AddrInUse.into()))
}

/// Joins this process's standard input and output to a host, by the proxy that its variables name.
/// Inside a sandbox, this is ssh's `ProxyCommand`.
pub fn connect_streams(host: &str, port: u16) -> Result<(), Error> {
    let site: Site = host.parse().map_err(|cause| Error::Usage(format!("{host}: {cause}")))?;
    let variables = Upstream::of(&crate::current_host()?);
    let joined = stockade_proxy::connect_as_client(&variables, site, port).and_then(|mut server| {
        let mut sending = server.try_clone()?;
        std::thread::Builder::new().spawn(move || {
            let _ = pass_on(&mut io::stdin(), &mut sending);
            sending.shutdown(Shutdown::Write)
        })?;
        pass_on(&mut server, &mut unbuffered_output()?)
    });
    joined.map(drop).map_err(Error::io(format_args!("connect to {host}:{port}")))
}

/// Given the types, `io::copy` would splice, which locks a pipe against its reader while the socket is silent.
fn pass_on(from: &mut dyn io::Read, to: &mut dyn io::Write) -> io::Result<u64> {
    io::copy(from, to)
}

/// The standard library's would hold bytes back until a line ends.
fn unbuffered_output() -> io::Result<std::fs::File> {
    #[cfg(unix)]
    let output = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let output = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    output.map(Into::into)
}
