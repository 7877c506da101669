import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createNetwork, needsNetwork } from '../support/network.js';
import { finish, freeze, loseSupervisor } from '../support/peers.js';
import { actor, form, needs, needsProgram } from '../support/pod.js';

t.jobs = 3;
const QUIT = '8200 POST /agent/v1/quit 200';

for (const [releaseOn, code, quits] of [
  ['exit', 0, true],
  ['exit', 3, true],
  ['success', 0, true],
  ['success', 3, false],
  ['never', 0, false],
]) {
  t.test(`--release-on ${releaseOn} and exit ${code}: ${quits ? 'a' : 'no'} quit`, needs(needsNetwork), async (t) => {
    const network = await createNetwork(t);
    const sidecar = await network.sidecar(QUIT);
    t.equal(await network.start(['--preset=vault', '--release-on', releaseOn, 'sh', '-c', `exit ${code}`]).code, code);
    t.strictSame(await sidecar.posts(), quits ? [QUIT] : []);
  });
}

t.test('the quit is sent even if the child never started', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar(QUIT);
  t.equal(await network.start(['--preset=vault', 'no-such-command']).code, 127);
  await sidecar.reopen();
  t.equal(await network.start(['--preset=vault', '--grace-period=soon', 'true']).code, 2);
  t.strictSame(await sidecar.posts(), [QUIT, QUIT]);
});

async function startKeystones(network, runId) {
  const keystones = ['a', 'b'].map((name) =>
    network.start([
      '--preset=vault',
      '--keystones=a,b',
      '--birth-timeout=0',
      '--run-id',
      runId,
      '--name',
      name,
      ...actor(),
    ]),
  );
  await Promise.all(keystones.map((keystone) => keystone.prints('up')));
  return keystones;
}

t.test('the last keystone sends the quit', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar(QUIT);
  const keystones = await startKeystones(network, 'only');
  for (const keystone of keystones) {
    keystone.tell('exit 0');
    await keystone.done;
  }
  t.notMatch(keystones[0].stderr, 'told vault to quit');
  t.matchStrict(keystones[1].stderr, 'told vault to quit');
  t.strictSame(await sidecar.posts(), [QUIT]);
});

t.test('two keystones that finish together do not both leave it to the other', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar(QUIT);
  for (let round = 0; round < 10; round++) {
    const keystones = await startKeystones(network, `round-${round}`);
    for (const keystone of keystones) keystone.tell('exit 0');
    const results = await Promise.all(keystones.map(({ done }) => done));
    t.matchStrict(results.map(({ stderr }) => stderr).join(''), 'told vault to quit');
    await sidecar.reopen();
  }
});

for (const [how, jobFlags, shipperFlags] of [
  ['a death dependency', [], ['--death-deps=job']],
  ['roles', ['--keystones=job', '--sidecars=shipper'], ['--keystones=job', '--sidecars=shipper']],
]) {
  t.test(`the quit comes after a shipper that leaves by ${how}`, needs(needsNetwork), async (t) => {
    const network = await createNetwork(t);
    const sidecar = await network.sidecar(QUIT);
    const shipper = network.start(['--name=shipper', ...shipperFlags, ...actor()]);
    await shipper.prints('up');
    const job = network.start(['--name=job', '--preset=vault', ...jobFlags, 'true']);
    await Promise.all([shipper.prints('TERM'), job.logs('waiting for shipper to end')]);
    if (form !== 'npm') await loseSupervisor(job);
    t.notMatch(sidecar.stdout, 'POST');
    t.strictSame([await finish(shipper), await job.code], [0, 0]);
    t.strictSame(await sidecar.posts(), [QUIT]);
  });
}

t.test('a 404 names the setting, is not retried and changes no exit code', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar('4191 GET /ready 200');
  const { code, stderr } = await network.start(['--preset=linkerd', 'true']).done;
  t.equal(code, 0);
  t.matchStrict(stderr, /warning: .*HTTP 404.*proxy-admin-shutdown.*LINKERD2_PROXY_SHUTDOWN_ENDPOINT_ENABLED/);
  t.strictSame(await sidecar.posts(), ['4191 POST /shutdown 404']);
});

t.test('a sidecar that leaves without an answer has been told', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const sidecar = await network.sidecar('8200 POST /agent/v1/quit hang-up');
  const { stderr } = await network.start(['--preset=vault', 'true']).done;
  t.notMatch(stderr, 'warning');
  t.equal((await sidecar.posts()).length, 1);
});

t.test('a refused connection is retried', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const wrapper = network.start(['--preset=vault', '--log-level=debug', 'true']);
  await wrapper.logs('ECONNREFUSED');
  // Frozen, it cannot run out of retries while the sidecar starts.
  const thaw = freeze(wrapper);
  const sidecar = await network.sidecar(QUIT);
  thaw();
  t.matchStrict(await wrapper.done, { code: 0, stderr: 'told vault to quit' });
  t.strictSame(await sidecar.posts(), [QUIT]);
});

t.test('with nobody there it gives up and names the setting', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const result = await network.start(['--preset=vault', '--action-timeout=never', '--birth-timeout=1s', 'true']).done;
  t.matchStrict(result, { code: 0, stderr: /warning: .*ECONNREFUSED.*agent-enable-quit/ });
});

t.test('a sidecar that accepts the quit and stays gets a warning', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  await network.sidecar(`${QUIT} stays`);
  t.matchStrict(await network.start(['--preset=vault', 'true']).done, {
    code: 0,
    stderr: /warning: vault still listens/,
  });
});

t.test(
  'a real vault agent that starts after the job has ended is told to quit',
  needs(needsNetwork, needsProgram('vault')),
  async (t) => {
    const network = await createNetwork(t);
    const config = `
    vault { address = "http://127.0.0.1:1" }
    cache {}
    listener "tcp" {
      address = "127.0.0.1:8200"
      tls_disable = true
      agent_api { enable_quit = true }
    }`;
    writeFileSync(join(network.pod.dir, 'agent.hcl'), config);
    const job = network.start(['--preset=vault', '--birth-timeout=90s', 'true']);
    await job.logs('vault does not listen yet');
    // The agent is later than the 2 s that a sidecar which was seen ready gets.
    const agent = network.spawn(['sh', '-c', 'sleep 3; exec vault agent -config agent.hcl'], {
      env: { HOME: network.pod.dir },
    });
    t.equal(await agent.code, 0);
    t.matchStrict(await job.done, { code: 0, stderr: 'told vault to quit' });
    t.notMatch(job.stderr, 'warning');
  },
);
