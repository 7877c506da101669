import t from 'tap';
import { createNetwork, needsNetwork } from '../fixtures/network.js';
import { freeze } from '../fixtures/peers.js';
import { actor } from '../fixtures/pod.js';

const QUIT = '8200 POST /agent/v1/quit 200';

for (const [releaseOn, code, quits] of [
  ['exit', 0, true],
  ['exit', 3, true],
  ['success', 0, true],
  ['success', 3, false],
  ['never', 0, false],
]) {
  t.test(`--release-on ${releaseOn} and exit ${code}: ${quits ? 'a' : 'no'} quit`, needsNetwork, async (t) => {
    const network = await createNetwork(t);
    const sidecar = await network.sidecar(QUIT);
    t.equal(await network.start(['--preset=vault', '--release-on', releaseOn, 'sh', '-c', `exit ${code}`]).code, code);
    t.same(await sidecar.posts(), quits ? [QUIT] : []);
  });
}

t.test('the quit is sent even if the child never started', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar(QUIT);
  t.equal(await network.start(['--preset=vault', 'no-such-command']).code, 127);
  t.equal(await network.start(['--preset=vault', '--grace-period=soon', 'true']).code, 2);
  t.same(await sidecar.posts(), [QUIT, QUIT]);
});

async function startKeystones(network, runId) {
  const keystones = ['a', 'b'].map((name) =>
    network.start(['--preset=vault', '--keystones=a,b', '--run-id', runId, '--name', name, ...actor()]),
  );
  await Promise.all(keystones.map((keystone) => keystone.prints('up')));
  return keystones;
}

t.test('the last keystone sends the quit', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar(QUIT);
  const keystones = await startKeystones(network, 'only');
  for (const keystone of keystones) {
    keystone.tell('exit 0');
    await keystone.done;
  }
  t.notMatch(keystones[0].stderr, 'told vault to quit');
  t.match(keystones[1].stderr, 'told vault to quit');
  t.same(await sidecar.posts(), [QUIT]);
});

t.test('two keystones that finish together do not both leave it to the other', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  await network.sidecar(QUIT);
  for (let round = 0; round < 10; round++) {
    const keystones = await startKeystones(network, `round-${round}`);
    for (const keystone of keystones) keystone.tell('exit 0');
    const results = await Promise.all(keystones.map(({ done }) => done));
    t.match(results.map(({ stderr }) => stderr).join(''), 'told vault to quit');
  }
});

t.test('a 404 names the setting, is not retried and changes no exit code', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar('4191 GET /ready 200');
  const { code, stderr } = await network.start(['--preset=linkerd', 'true']).done;
  t.equal(code, 0);
  t.match(stderr, /warning: .*HTTP 404.*proxy-admin-shutdown.*LINKERD2_PROXY_SHUTDOWN_ENDPOINT_ENABLED/);
  t.same(await sidecar.posts(), ['4191 POST /shutdown 404']);
});

t.test('a sidecar that leaves without an answer has been told', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar('8200 POST /agent/v1/quit hang-up');
  const { stderr } = await network.start(['--preset=vault', 'true']).done;
  t.notMatch(stderr, 'warning');
  t.equal((await sidecar.posts()).length, 1);
});

t.test('a refused connection is retried', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const wrapper = network.start(['--preset=vault', '--log-level=debug', 'true']);
  await wrapper.logs('ECONNREFUSED');
  // Frozen, it cannot run out of retries while the sidecar starts.
  const thaw = freeze(wrapper);
  const sidecar = await network.sidecar(QUIT);
  thaw();
  t.match(await wrapper.done, { code: 0, stderr: 'told vault to quit' });
  t.same(await sidecar.posts(), [QUIT]);
});

t.test('with nobody there it gives up and names the setting', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const result = await network.start(['--preset=vault', '--action-timeout=never', 'true']).done;
  t.match(result, { code: 0, stderr: /warning: .*ECONNREFUSED.*agent-enable-quit/ });
});
