import fc from 'fast-check';
import t from 'tap';
import { parseReadyProbe } from '../../../lib/config/dependencies.js';
import { expand } from '../../../lib/inject/kubernetes/variables.js';
import { exampleJob, inject, injectPod, injectWrapped, optionOf, podYaml, variables } from '../../support/manifests.js';

const ports = [{ name: 'admin', containerPort: 9901 }];
const translate = async (readinessProbe, more) => {
  const { proxy, warnings } = await injectWrapped({ proxy: { ports, readinessProbe, ...more } });
  return { ready: optionOf(proxy, 'ready'), warnings };
};
/** What the wrapper runs, once the kubelet has expanded its command. */
const argvOf = async (command, env) =>
  parseReadyProbe(expand((await translate({ exec: { command } }, { env })).ready, () => 'WRONG')).argv;

t.test('probes that translate', async (t) => {
  for (const [probe, ready] of [
    [{ tcpSocket: { port: 5432 } }, 'tcp://localhost:5432'],
    [{ tcpSocket: { port: 'admin', host: '::1' } }, 'tcp://[::1]:9901'],
    [{ httpGet: { port: 80 } }, 'http://localhost:80/#follow'],
    [
      { httpGet: { port: 'admin', path: 'a b?x=1,2', scheme: 'HTTPS', host: '127.0.0.2' } },
      'https://127.0.0.2:9901/a%20b?x=1,2#follow&insecure',
    ],
    [{ httpGet: { port: 80, path: '/$(X)' } }, 'http://localhost:80/$$(X)#follow'],
    [{ httpGet: { port: 80, path: '/a#b' } }, 'http://localhost:80/a#follow'],
    [
      { httpGet: { port: 80, httpHeaders: [{ name: 'Host', value: 'a&b' }] } },
      'http://localhost:80/#header=Host:a%26b&follow',
    ],
    [{ grpc: { port: 50051 } }, 'grpc://localhost:50051'],
    [{ grpc: { port: 50051, service: 'shop.v1/Cart' } }, 'grpc://localhost:50051/shop.v1%2FCart'],
    [{ exec: { command: ['pg_isready', '-U', 'a b'] } }, "exec:pg_isready -U 'a b'"],
  ]) {
    t.strictSame(await translate(probe), { ready, warnings: [] }, ready);
  }
  t.equal(
    (await translate({ tcpSocket: { port: 1 } }, { startupProbe: { tcpSocket: { port: 2 } } })).ready,
    'tcp://localhost:2',
  );
});

t.test('a port that a JSON writer gave a decimal point', async (t) => {
  t.matchStrict(
    (await inject(exampleJob.replace('containerPort: 8080', 'containerPort: 8080.0'))).text,
    '"http://localhost:8080/',
  );
});

t.test('probes that do not translate get a warning', async (t) => {
  for (const [probe, ready, cause] of [
    [{ httpGet: { port: 'web' } }, undefined, /no port named "web"/],
    [{ tcpSocket: { port: 70000 } }, undefined, /65535/],
    [{ periodSeconds: 1 }, undefined, /no exec/],
  ]) {
    const result = await translate(probe);
    t.equal(result.ready, ready);
    t.matchStrict(result.warnings, [/^in.yaml:\d+: cannot translate the readinessProbe of proxy.*epitaph.ready.proxy/]);
    t.matchStrict(result.warnings, [cause]);
  }
});

t.test("variables in an exec probe mean what they mean to the kubelet's prober", async (t) => {
  const env = [...variables({ USER: "o'neil", LATER: '$(USER)' }), { name: 'SECRET', valueFrom: { secretKeyRef: {} } }];
  const command = ['check', '$(USER)', '$$(USER)', '$(LATER)', '$(SECRET)', '$(hostname) $HOME $$'];
  t.strictSame(await argvOf(command, env), ['check', "o'neil", '$(USER)', '$(USER)', '', '$(hostname) $HOME $']);
});

t.test('any words of an exec probe arrive as they were', async (t) => {
  const word = fc.string({ unit: fc.constantFrom(...'a \n\t\'"\\$(),#é:') });
  const property = fc.asyncProperty(fc.array(word, { maxLength: 4 }), async (words) => {
    const escaped = words.map((text) => text.split('$').join('$$'));
    return JSON.stringify(await argvOf(['check', ...escaped])) === JSON.stringify(['check', ...words]);
  });
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 150 }));
});

t.test('a header that may be a secret goes in a variable, and not in the command line', async (t) => {
  const httpGet = { port: 80, path: '/a,$(B)', httpHeaders: [{ name: 'Authorization', value: 'Bearer sesame' }] };
  const url = 'http://localhost:80/a,$$(B)#header=Authorization:Bearer%20sesame';
  const hook = { EPITAPH_PRE_STOP: `${url}&method=GET&follow` };
  for (const [env, before] of [
    [undefined, {}],
    [variables({ A: 'a', EPITAPH_READY: '' }), { A: 'a' }],
  ]) {
    const parts = {
      annotations: { 'epitaph/death-deps.proxy': 'job' },
      proxy: { env, readinessProbe: { httpGet }, lifecycle: { preStop: { httpGet } } },
    };
    const { proxy } = await injectPod(parts);
    const { text } = await inject(podYaml(parts));
    t.notMatch(proxy.command.join(' '), 'sesame');
    t.strictSame(proxy.env, variables({ ...before, EPITAPH_READY: `${url}&follow`, ...hook }));
    t.equal((await inject(text)).text, text, 'a second pass changes nothing');
  }
});
