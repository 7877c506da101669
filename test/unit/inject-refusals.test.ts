import t from 'tap';
import { exampleJob, inject, lineNamedBy, podYaml, variables } from '../fixtures/manifests.js';

const withEnv = (values) => ({ env: variables(values) });
const injected = (await inject(podYaml())).text;

// What is wrong, the manifest, the flags, the message, and what is on the line that it names.
const CASES = [
  [
    'an unknown keystone',
    podYaml(),
    { keystones: ['jbo'], sidecars: [] },
    /no container is named "jbo": did you mean job/,
    'name: job',
  ],
  [
    'an unknown sidecar',
    podYaml(),
    { sidecars: ['prxy'] },
    /Pod "p" has no container named "prxy": did you mean proxy/,
    'containers:',
  ],
  [
    'an unknown name in an annotation',
    podYaml({ annotations: { 'epitaph/keystones': 'jb' } }),
    {},
    /did you mean job/,
    'keystones: jb',
  ],
  [
    'an unknown annotation',
    podYaml({ annotations: { 'epitaph/keystone': 'job' } }),
    {},
    /did you mean epitaph\/keystones/,
    'keystone:',
  ],
  ['a bad annotation', podYaml({ annotations: { 'epitaph/preset': 'isto' } }), {}, /expected one of istio/, 'isto'],
  [
    'sidecars alone',
    podYaml({ annotations: { 'epitaph/sidecars': 'proxy' } }),
    { keystones: [], sidecars: [] },
    /add epitaph\/keystones/,
    'sidecars',
  ],
  [
    'annotations on the Job',
    exampleJob.replace('name: report', 'annotations: { epitaph/keystones: job }'),
    {},
    /move it to/,
    'annotations',
  ],
  ['no image', podYaml(), { image: [] }, /give --image/, 'containers:'],
  [
    'no command',
    podYaml({ proxy: { command: undefined } }),
    {},
    /ENTRYPOINT and CMD cannot be known.*--command 'proxy=/,
    'name: proxy',
  ],
  ['args alone', podYaml({ proxy: { command: [], args: ['-v'] } }), {}, /ENTRYPOINT cannot be known/, 'name: proxy'],
  ['a command that is no list', podYaml({ job: { command: 'a b' } }), {}, /command must be a list/, 'a b'],
  [
    'a cycle',
    podYaml({ proxy: withEnv({ EPITAPH_BIRTH_DEPS: 'job' }) }),
    {},
    /job -> proxy -> job/,
    'EPITAPH_BIRTH_DEPS',
  ],
  [
    'an unknown peer',
    podYaml({ job: withEnv({ EPITAPH_VITAL_DEPS: 'proxi' }) }),
    {},
    /did you mean proxy/,
    'EPITAPH_VITAL_DEPS',
  ],
  [
    'a bad option',
    podYaml({ job: withEnv({ EPITAPH_STOP_SIGNAL: 'nope' }) }),
    {},
    /expected a signal/,
    'EPITAPH_STOP_SIGNAL',
  ],
  ['another name', podYaml({ job: withEnv({ EPITAPH_NAME: 'main' }) }), {}, /remove the variable/, 'EPITAPH_NAME'],
  ['two roles', podYaml(), { sidecars: ['job'] }, /each name once/, 'containers:'],
  ['a skipped sidecar', podYaml(), { skip: ['proxy'] }, /choose one/, 'containers:'],
  [
    'a native sidecar',
    podYaml({ initContainers: [{ name: 'n', restartPolicy: 'Always' }] }),
    { sidecars: ['n'] },
    /native sidecar/,
    'name:',
  ],
  [
    'a taken path',
    podYaml({ job: { volumeMounts: [{ mountPath: '/graveyard/' }] } }),
    {},
    /set EPITAPH_GRAVEYARD/,
    '/graveyard/',
  ],
  [
    'a wrapper already',
    podYaml({ job: { command: ['/kubexit/kubexit', 'x'] } }),
    {},
    /already runs under kubexit/,
    'command:',
  ],
  ['Windows', podYaml({ os: { name: 'windows' } }), {}, /Linux only/, 'windows'],
  ['a Windows node', podYaml({ nodeSelector: { 'kubernetes.io/os': 'windows' } }), {}, /Linux only/, 'windows'],
  ['a mainframe', podYaml({ nodeSelector: { 'kubernetes.io/arch': 's390x' } }), {}, /amd64 and arm64 only/, 's390x'],
  ['no name', podYaml({ more: [{ image: 'knative' }] }), {}, /has no name/, 'knative'],
  ...[
    ['epitaph/stop-signal', 'QUIT', /epitaph\/stop-signal.job/],
    ['epitaph/stop-signal.prxy', 'QUIT', /did you mean epitaph\/stop-signal.proxy/],
    ['epitaph/stop-singal.proxy', 'QUIT', /did you mean epitaph\/stop-signal.proxy/],
    ['epitaph/stop-signal.proxy', 'LOUD', /expected a signal/],
    ['epitaph/keystones.proxy', 'job', /set for the whole pod/],
    ['epitaph/name.proxy', 'other', /the name of its container/],
    ['epitaph/graveyard.proxy', 'graves', /absolute path/],
    ['epitaph/vital-deps.job', 'proxi', /did you mean proxy/],
    ['epitaph/executable', 'epitaph', /absolute path/],
  ].map(([key, value, pattern]) => [`${key}: ${value}`, podYaml({ annotations: { [key]: value } }), {}, pattern, key]),
  ['a second pass with another timeout', injected, { 'hold-timeout': ['1s'] }, /already injected/, 'command:'],
  ['a second pass after an edit', injected.replace('Never', 'OnFailure'), {}, /already injected/, 'command:'],
  ['a second pass with other roles', injected, { sidecars: [] }, /already injected/, 'command:'],
  ['a second pass with another image', injected, { image: ['new:2'] }, /already injected/, 'image:'],
  [
    'a key twice',
    podYaml().replace('spec:', 'spec:\n  restartPolicy: Always'),
    {},
    /"restartPolicy" is set twice/,
    'Never',
  ],
  [
    'a late merge key',
    exampleJob.replace('ports:', '<<: { name: other }\n          ports:'),
    {},
    /move << above/,
    'name: proxy',
  ],
  ['a misspelt kind', exampleJob.replace('kind: Job', 'kind: job'), {}, /no kind "job": write Job/, 'kind'],
  ['a Markdown fence', `\`\`\`yaml\n${exampleJob}\`\`\`\n`, {}, /remove the ``` lines/, '```'],
  ['a no-break space', exampleJob.replace('kind: ', 'kind:\u00a0'), {}, /U\+00A0/, 'kind'],
  ['a tab', exampleJob.replace('  name: report', '\tname: report'), {}, /indent with spaces/, 'name: report'],
  ['a template', exampleJob.replace('report', '{{ .Release.Name }}'), {}, /render/, '.Release'],
  ['an alias with no anchor', exampleJob.replace('report', '*name'), {}, /no &name before it/, '*name'],
  ['an alias inside its anchor', 'a: &a\n  b: *a\n', {}, /has no end/, '*a'],
  ['text', 'Error: chart not found\n---\nplain words\n', {}, /not a Kubernetes object/, 'plain words'],
  ['Latin-1', Buffer.from('a: 1\n# caf\xe9\n', 'latin1'), {}, /save the file as UTF-8/, '# caf'],
];

for (const [title, text, flags, pattern, line] of CASES) {
  t.test(title, async (t) => {
    const error = await t.rejects(inject(text, flags), { message: pattern, exitCode: 2 });
    t.match(lineNamedBy(error.message, String(text)), line);
  });
}
