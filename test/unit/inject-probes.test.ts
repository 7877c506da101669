import fc from 'fast-check';
import t from 'tap';
import { parseReadyProbe } from '../../lib/config/dependencies.js';
import { expand } from '../../lib/inject/kubernetes/variables.js';
import { exampleJob, inject, injectPod, optionOf, variables } from '../fixtures/manifests.js';

const ports = [{ name: 'admin', containerPort: 9901 }];
const translate = (readinessProbe, more) => {
  const { proxy, warnings } = injectPod({ proxy: { ports, readinessProbe, ...more } });
  return { ready: optionOf(proxy, 'ready'), warnings };
};
/** What the wrapper runs, once the kubelet has expanded its command. */
const argvOf = (command, env) =>
  parseReadyProbe(expand(translate({ exec: { command } }, { env }).ready, () => 'WRONG')).argv;

t.test('probes that translate', async (t) => {
  for (const [probe, ready] of [
    [{ tcpSocket: { port: 5432 } }, 'tcp://localhost:5432'],
    [{ tcpSocket: { port: 'admin', host: '::1' } }, 'tcp://[::1]:9901'],
    [{ httpGet: { port: 80 } }, 'http://localhost:80/'],
    [
      { httpGet: { port: 'admin', path: 'a b?x=1,2', scheme: 'HTTPS', host: '127.0.0.2' } },
      'https://127.0.0.2:9901/a%20b?x=1,2',
    ],
    [{ httpGet: { port: 80, path: '/$(X)' } }, 'http://localhost:80/$$(X)'],
    [{ exec: { command: ['pg_isready', '-U', 'a b'] } }, "exec:pg_isready -U 'a b'"],
  ]) {
    t.strictSame(translate(probe), { ready, warnings: [] }, ready);
  }
  t.equal(
    translate({ tcpSocket: { port: 1 } }, { startupProbe: { tcpSocket: { port: 2 } } }).ready,
    'tcp://localhost:2',
  );
});

t.test('a port that a JSON writer gave a decimal point', async (t) => {
  t.match(
    inject(exampleJob.replace('containerPort: 8080', 'containerPort: 8080.0')).text,
    '--ready=http://localhost:8080/',
  );
});

t.test('probes that do not get a warning, and the nearest thing', async (t) => {
  for (const [probe, ready, cause] of [
    [{ grpc: { port: 50051 } }, 'tcp://localhost:50051', /gRPC/],
    [{ httpGet: { port: 80, httpHeaders: [{ name: 'Host', value: 'a' }] } }, 'tcp://localhost:80', /httpHeaders/],
    [{ httpGet: { port: 'web' } }, undefined, /no port named "web"/],
    [{ tcpSocket: { port: 70000 } }, undefined, /65535/],
    [{ periodSeconds: 1 }, undefined, /no exec/],
  ]) {
    const result = translate(probe);
    t.equal(result.ready, ready);
    t.match(result.warnings, [/^in.yaml:\d+: cannot translate the readinessProbe of proxy.*EPITAPH_READY/]);
    t.match(result.warnings, [cause]);
  }
});

t.test("variables in an exec probe mean what they mean to the kubelet's prober", async (t) => {
  const env = [...variables({ USER: "o'neil", LATER: '$(USER)' }), { name: 'SECRET', valueFrom: { secretKeyRef: {} } }];
  const command = ['check', '$(USER)', '$$(USER)', '$(LATER)', '$(SECRET)', '$(hostname) $HOME $$'];
  t.same(argvOf(command, env), ['check', "o'neil", '$(USER)', '$(USER)', '', '$(hostname) $HOME $']);
});

t.test('any words of an exec probe arrive as they were', async (t) => {
  const word = fc.string({ unit: fc.constantFrom(...'a \n\t\'"\\$(),#é:') });
  const property = fc.property(fc.array(word, { maxLength: 4 }), (words) => {
    const escaped = words.map((text) => text.split('$').join('$$'));
    return JSON.stringify(argvOf(['check', ...escaped])) === JSON.stringify(['check', ...words]);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 150 }));
});
