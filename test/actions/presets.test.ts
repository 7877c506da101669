import t from 'tap';
import { createNetwork, needsNetwork } from '../support/network.js';

// From each sidecar's documentation or source: the status before and after it is ready, and the answer to a quit.
const SIDECARS = [
  ['istio', '15021 GET /healthz/ready 503,200', '15020 POST /quitquitquit 200'],
  ['envoy', '9901 GET /ready 503,200', '9901 POST /quitquitquit 200'],
  ['envoy@127.0.0.1:8001', '8001 GET /ready 503,200', '8001 POST /quitquitquit 200'],
  ['linkerd', '4191 GET /ready 503,200', '4191 POST /shutdown 200'],
  ['cloudsql', '9090 GET /startup 503,200', '9091 POST /quitquitquit 200'],
  ['dapr', '3500 GET /v1.0/healthz/outbound 500,204', '3500 POST /v1.0/shutdown 204'],
  ['consul', '19000 GET /ready 503,200', '20300 POST /graceful_shutdown 200'],
  ['consul', '19000 GET /ready 503,200', '20600 POST /graceful_shutdown 200', { KUBERNETES_SERVICE_HOST: '127.0.0.1' }],
];

for (const [preset, ready, quit, env] of SIDECARS) {
  t.test(`${preset} is waited for, then gets ${quit}`, needsNetwork, async (t) => {
    const network = await createNetwork(t);
    const sidecar = await network.sidecar(ready, quit);
    const wrapper = network.start(['--preset', preset, 'echo', 'ran'], { env });
    await sidecar.prints(/( 50\d\n.*){3}/);
    t.equal(wrapper.stdout, '');
    sidecar.tell('ready');
    t.matchStrict(await wrapper.done, { code: 0, stdout: 'ran\n' });
    t.notMatch(wrapper.stderr, 'warning');
    t.strictSame(await sidecar.posts(), [quit]);
  });
}

t.test('vault is not waited for', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar('8200 POST /agent/v1/quit 200');
  t.equal(await network.start(['--preset', 'vault', 'true']).code, 0);
  t.strictSame(await sidecar.posts(), ['8200 POST /agent/v1/quit 200']);
  t.notMatch(sidecar.stdout, 'GET');
});

t.test('dapr gets its token, and the log does not', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar('3500 GET /v1.0/healthz/outbound 204', '3500 POST /v1.0/shutdown 204');
  const env = { DAPR_API_TOKEN: 'hunter2' };
  const { stderr } = await network.start(['--preset', 'dapr', '--log-level', 'debug', 'true'], { env }).done;
  t.strictSame(await sidecar.posts(), ['3500 POST /v1.0/shutdown 204 hunter2']);
  t.matchStrict(sidecar.stdout, 'outbound 204 hunter2');
  t.notMatch(stderr, 'hunter2');
});

for (const [status, isTold] of [
  ['{"initContainers":["istio-init","istio-proxy"],"containers":null}', false],
  ['{"initContainers":["istio-init"],"containers":["istio-proxy"]}', true],
  ['{"initContainers":null,"containers":["istio-proxy"]}', true],
  ['null', true],
  ['istio-proxy', true],
  ['', true],
]) {
  t.test(
    `with the status '${status}', istio gets ${isTold ? 'its' : 'no'} quit, and vault its own`,
    needsNetwork,
    async (t) => {
      const network = await createNetwork(t);
      const quits = ['15020 POST /quitquitquit 200', '8200 POST /agent/v1/quit 200'];
      const istio = await network.sidecar('15021 GET /healthz/ready 200', quits[0]);
      const vault = await network.sidecar(quits[1]);
      const env = { EPITAPH_ISTIO_STATUS: status };
      const { code, stderr } = await network.start(['--preset', 'istio,vault', 'true'], { env }).done;
      t.equal(code, 0);
      t.notMatch(stderr, 'warning');
      t.matchStrict(istio.stdout, 'GET /healthz/ready');
      t.strictSame([...(await istio.posts()), ...(await vault.posts())], quits.slice(isTold ? 0 : 1));
    },
  );
}
