import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { Document, parseDocument, visit } from 'yaml';
import { chart, exampleJob, inject, objectsOf, podSpec, podYaml, VERSION } from '../../support/manifests.js';

/** The same objects, injected as JSON: with no anchor, comment or style to get wrong. */
const reference = (text, settings) =>
  Promise.all(
    objectsOf(text).map(async (object) =>
      object.kind === 'ConfigMap' ? object : JSON.parse((await inject(JSON.stringify(object), settings)).text),
    ),
  );

const POD = 'apiVersion: v1\nkind: Pod\nspec:\n';
const JOB = '  - name: job\n    command: [a]\n';
const PROXY = '  - name: proxy\n    command: [b]\n';
const CONTAINERS = `  containers:\n${JOB}${PROXY}`;
const ONCE = '  restartPolicy: Never\n';
const HOOK = '    lifecycle: {postStart: {exec: {command: [c]}}}\n';
const EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';

const LAYOUTS = {
  'a chart': chart,
  'no last newline': `${POD}${CONTAINERS}`.trimEnd(),
  'empty keys': `${POD}  volumes:\n  initContainers: # none\n${CONTAINERS}    volumeMounts:`,
  'nulls and empty lists': `${POD}  volumes: null\n  initContainers: []\n${CONTAINERS}    volumeMounts: ~ # none\n`,
  'empty keys in flow': `${POD}  containers: [{name: job, command: [a], volumeMounts: }, {name: proxy, command: [b,], volumeMounts}]\n`,
  'a block scalar last': `${POD}${CONTAINERS}    args:\n    - |+\n      text\n\n\n# after\n`,
  'a folded scalar last': `${POD}${CONTAINERS}    args:\n    - >-\n      one\n      two\n\n  # after\n  hostname: h\n`,
  'a plain scalar over lines': `${POD}${CONTAINERS}    image: one\n      two # note\n`,
  'a list over lines': `${POD}  containers:\n${JOB}  - name: proxy\n    command: [ # why\n      b, # this\n      c\n    ]\n`,
  'a dash on its own line': `${POD}  containers:\n${JOB}  -\n    name: proxy\n    command:\n      # first\n      -   b\n`,
  'one command for two': `${POD}  containers:\n  - name: job\n    command: &c\n    - 'on'\n    - a, b\n  - name: proxy\n    command: *c\n    args: *c\n`,
  'an anchor merged into an init container': `${POD}  containers:\n  - &job\n    name: job\n    command: [a]\n    tty: yes\n    x: [0644, 1e3, !!str 5, ~]\n${PROXY}  initContainers:\n  - <<: *job\n    name: first\n`,
  'several merged anchors': `x: [&a {command: [a]}, &b {command: [b], volumeMounts: [{mountPath: /m}]}]\n${POD}  containers:\n  - {<<: [*a, *b], name: job}\n  - {<<: *b, name: proxy}\n`,
  'a merged spec': `x: &spec\n${CONTAINERS}${POD}  <<: *spec\n  hostname: h\n`,
  'an anchor name used twice': `${POD}  containers:\n  - {name: job, command: &c [a]}\n  - {name: proxy, command: &c [b], args: *c}\n`,
  'an anchored empty key': `${POD}  volumes: &none\n  tolerations: *none\n${CONTAINERS}`,
  'a directive and an end marker': `%YAML 1.1\n---\n${POD}${CONTAINERS}...\n`,
  'annotations that are empty': `${POD}${CONTAINERS}metadata:\n  annotations: # none\n`,
  'an annotation over lines': `${POD}${CONTAINERS}metadata:\n  annotations:\n    ${EVICT}: >-\n      cache\n    a: b\n`,
  'annotations that are the labels too': `${POD}${CONTAINERS}metadata:\n  labels: &l {a: b}\n  annotations: *l\n`,
  'a hook that ends in a block scalar': `${POD}${ONCE}${CONTAINERS}    lifecycle:\n      preStop:\n        exec:\n          command:\n          - sh\n          - |\n            a\n            b\n`,
  'a hook that another container uses': `${POD}${ONCE}  containers:\n${PROXY}    lifecycle:\n      preStop: &h {sleep: {seconds: 1}}\n${JOB}    lifecycle: {preStop: *h}\n`,
  'a probe that is used twice': `${POD}  containers:\n${JOB}    startupProbe: &p {tcpSocket: {port: 1}, failureThreshold: 4}\n    readinessProbe: *p\n${PROXY}`,
  'containers that change places': `${POD}  containers:\n  # the work\n${JOB}${HOOK}\n  # the helper\n${PROXY}  # the end\n`,
  'the same, with no last newline': `${POD}  containers:\n${JOB}${HOOK}${PROXY}`.trimEnd(),
  'the same, in flow': `${POD}  containers: [{name: job, command: [a], lifecycle: {postStart: {}}},\n    {name: proxy, command: [b]}]\n`,
  'the same, past an anchor': `${POD}  containers:\n${JOB}${HOOK}    env: &e [{name: A}]\n${PROXY}    env: *e\n  hostname: h\n`,
  'init containers between brackets': `${POD}  initContainers: [{name: a}, # one\n    {name: b} # two\n  ]\n${CONTAINERS}`,
  'containers between brackets': `${POD}  initContainers:\n  - name: a\n  containers: [\n    {name: job, command: [a]},\n    # why\n    {name: proxy,\n     command: [b]},\n  ]\n`,
  'a field that is commented out': `${POD}${CONTAINERS}\n    # image: old\n  # the end\n`,
  'comments after items between brackets': `${POD}  initContainers: # none yet\n  containers: [\n    {name: job, command: [a]}, # the job\n    {name: proxy, command: [b]} # the proxy\n  ]\n`,
  'a list that has an anchor': `${POD}${CONTAINERS.replace('containers:', 'containers: &all\n  # the work')}status: *all\n`,
  'a sidecar that is an alias': `x: &proxy {name: proxy, command: [b]}\n${POD}  containers:\n${JOB}  - *proxy\n`,
  'an indented document': exampleJob.replace(/^(?=.)/gm, '    '),
};

/** The proxy moves; it moves and the job is wrapped; or both are wrapped where they stand. */
const WAYS = [{}, { preset: ['linkerd'] }, { sidecars: [], 'release-on': ['exit'] }];

for (const [title, text] of Object.entries(LAYOUTS)) {
  t.test(title, async (t) => {
    for (const settings of WAYS) {
      const once = (await inject(text, settings)).text;
      t.strictSame(objectsOf(once), await reference(text, settings));
      t.equal((await inject(once, settings)).text, once, 'a second pass changes nothing');
      const crlf = (await inject(text.replaceAll('\n', '\r\n'), settings)).text;
      t.equal(crlf, once.replaceAll('\n', '\r\n'), 'CRLF stays CRLF');
      for (const [comment] of text.matchAll(/# .*/g)) t.matchStrict(once, comment);
    }
  });
}

t.test('a sidecar takes its comments and its layout along', async (t) => {
  const sidecar = ['# the helper', '- name: proxy # why', "  args: [ 'a',b ]", '  x: |', '    # text', '', '    more'];
  const lines = (margin, ...more) => [...sidecar, ...more].map((line) => line && margin + line).join('\n');
  const init = '  initContainers:\n      - name: first\n';
  const label = `metadata:\n  labels:\n    epitaph/version: "${VERSION}"\n`;
  const { text } = await inject(`${POD}${init}  # the pod's\n  containers:\n${lines('  ')}\n\n  # the work\n${JOB}`);
  t.equal(
    text,
    `${POD}${init}${lines('      ', '  restartPolicy: Always')}\n  # the pod's\n  containers:\n  # the work\n${JOB}${label}`,
  );
});

t.test('a List whose items share one spec', async (t) => {
  const list = `kind: List\nitems:\n- kind: Pod\n  spec: &spec\n${CONTAINERS.replace(/^ /gm, '   ')}- {kind: Pod, spec: *spec}\n- {kind: Other, spec: *spec}\n`;
  const [{ items }] = objectsOf((await inject(list)).text);
  t.equal(items[0].spec.initContainers.length, 1);
  t.strictSame(items[1].spec, items[0].spec);
  t.strictSame(items[2], objectsOf(list)[0].items[2]);
});

t.test('files joined with their byte order marks', async (t) => {
  const { text } = await inject(`\ufeff${podYaml()}---\n\ufeff${podYaml()}\ufeff---\n${podYaml()}`);
  t.strictSame(
    objectsOf(text).map(({ spec }) => spec.initContainers.length),
    [1, 1, 1],
  );
});

t.test('any mix of styles, comments and shared lists', async (t) => {
  const word = fc.oneof(
    fc.constantFrom('on', '0644', '', '- a', 'a: b', 'one\ntwo\n', 'one\n\n', '#', '[x]'),
    fc.string(),
  );
  const words = fc.array(word, { minLength: 1, maxLength: 3 });
  const choices = fc.infiniteStream(fc.nat(5));
  const property = fc.asyncProperty(
    words,
    choices,
    fc.integer({ min: 2, max: 5 }),
    fc.boolean(),
    async (args, stream, indent, indentSeq) => {
      const pick = (...options) => options[stream.next().value % options.length];
      const [command, mounts] = [['run', ...args], [{ name: 'data', mountPath: '/data', subPath: args[0] }]];
      const container = () => ({
        command: pick(command, [...command]),
        volumeMounts: pick(mounts, [], null, undefined),
        args: pick(args, command, undefined),
      });
      const spec = podSpec({
        job: container(),
        proxy: container(),
        initContainers: pick([{ name: 'i', ...container() }], undefined),
      });
      const document = new Document({ kind: 'Pod', spec, status: pick(mounts, undefined) }, { compat: 'yaml-1.1' });
      visit(document, {
        Seq: (_key, node) => void (node.flow = pick(true, false, false)),
        Map(_key, node) {
          node.flow = pick(true, false, false, false, false, false);
          for (const { key } of node.items) key.commentBefore = pick(' note', undefined, undefined);
        },
      });
      const text = document.toString({ indent, indentSeq, lineWidth: pick(20, 80, 0) });
      // The library misplaces some of its own empty lists.
      fc.pre(parseDocument(text).errors.length === 0);
      const settings = pick(...WAYS);
      assert.deepEqual(objectsOf((await inject(text, settings)).text), await reference(text, settings), text);
    },
  );
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 250 }));
});
