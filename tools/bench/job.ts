import { busybox, HOOK, injected, inNamespace, NATIVE, ROLES, ROLES_ALONE } from './cluster.js';
import { type Template, VITAL, withNativeSidecar } from './cluster.js';
import { type Contender, type Figure, interleave, ratio } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';

// 2.4 s of work: a proxy that takes 0.4 s to open its port, and an app that needs it and takes 2 s.
const PROXY = ['sh', '-c', 'trap "exit 0" TERM; sleep 0.4; httpd -f -p 8080 -h /etc & wait'];
const APP = ['sh', '-ec', 'wget -qO- http://127.0.0.1:8080/passwd; sleep 2'];
const PROBE = { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 30 };
const SPEC = { restartPolicy: 'Never' };
const DEPENDENCIES = { 'epitaph/birth-deps.app': 'proxy', 'epitaph/death-deps.proxy': 'app' };
const NO_ROLES = 'two wrappers and no roles';

async function makePods(): Promise<Record<string, Template>> {
  const app = { ...busybox, name: 'app', command: APP };
  const proxy = (probe: string): object => ({ ...busybox, name: 'proxy', command: PROXY, [probe]: PROBE });
  const specOf = (probe = 'startupProbe'): object => ({ ...SPEC, containers: [proxy(probe), app] });
  return {
    [NATIVE]: withNativeSidecar(app, proxy('startupProbe'), SPEC),
    [ROLES_ALONE]: await injected(ROLES, specOf()),
    'roles and a wait': await injected(ROLES, specOf('readinessProbe')),
    'roles and one wrapper': await injected({ ...ROLES, ...HOOK }, specOf()),
    'roles and two wrappers': await injected({ ...ROLES, ...VITAL }, specOf()),
    [NO_ROLES]: await injected(DEPENDENCIES, specOf()),
    'no sidecar, the same work': { spec: { ...SPEC, containers: [{ ...app, command: ['sleep', '2.4'] }] } },
  };
}

export function job({ scaled }: Settings): Promise<Results> {
  return inNamespace(async (namespace) => {
    let jobs = 0;
    const contenders = Object.entries(await makePods()).map(([subject, template]): Contender => ({
      subject,
      measure: async () => {
        const name = `job-${jobs++}`;
        const spec = { backoffLimit: 0, template };
        await namespace.apply([{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec }]);
        const start = performance.now();
        await namespace.kubectl('wait', '--for=condition=Complete', '--timeout=2m', `job/${name}`);
        const seconds = (performance.now() - start) / 1000;
        await namespace.kubectl('delete', 'job', name, '--cascade=foreground');
        return seconds;
      },
    }));
    const rows = await interleave(scaled(7), contenders);
    const title = 'A Job with 2.4 s of work, from created to Complete';
    const figure: Figure = { title, unit: 's', rows, baseline: NATIVE };
    return {
      tables: [figure],
      targets: [
        atMost('A Job with roles alone, against a native sidecar', ratio(figure, ROLES_ALONE, NATIVE), 1.1),
        atMost('A Job with wrappers alone, against a native sidecar', ratio(figure, NO_ROLES, NATIVE), 1),
      ],
    };
  });
}
