// The alert rules, as the real promtool evaluates them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { objectsOf } from '../../support/manifests.js';
import { createPod, needs, needsProgram } from '../../support/pod.js';
import { ALERTS, CHART } from '../../support/webhook/chart.js';

const DAY = 24 * 3600;
const INFO = 'build_info';
const EXPIRY = 'certificate_expiry_timestamp_seconds';

/** An hour of one replica's samples, a minute apart. Time starts at 0. */
const series = (name, values, labels = '', namespace = 'ours') => ({
  series: `epitaph_webhook_${name}{namespace="${namespace}",${labels}}`,
  values,
});
const admissions = (result, values) => series('admissions_total', values, `result="${result}"`);
const [up, valid, busy] = [
  series(INFO, '1+0x60'),
  series(EXPIRY, `${22 * DAY}+0x60`),
  admissions('injected', '0+100x60'),
];

/** For each case, the samples and the alert that fires after 40 minutes, if one does. */
const CASES = {
  healthy: [[up, valid, busy, admissions('error', '0+1x60')]],
  idle: [[up, valid, admissions('injected', '0+0x60'), admissions('error', '0+0x60')]],
  'only denials': [[up, valid, admissions('denied', '0+9x60'), admissions('error', '0+0x60')]],
  'one of two replicas gone': [[up, series(INFO, '1+0x9 stale', 'pod="b"')]],
  'gone for two minutes': [[series(INFO, '1+0x37 stale')]],
  gone: [[series(INFO, '1+0x30 stale')], 'Down'],
  errors: [[up, busy, admissions('error', '0+10x60')], 'AdmissionsFailing'],
  'too slow': [[up, busy, admissions('abandoned', '0+10x60')], 'AdmissionsFailing'],
  'errors that have ended': [[up, busy, admissions('error', '0+50x20 1000+0x40')]],
  'one replica expiring': [[up, valid, series(EXPIRY, `${20 * DAY}+0x60`, 'pod="b"')], 'CertificateExpiring'],
  expired: [[up, series(EXPIRY, '1+0x60')], 'CertificateExpiring'],
  renewed: [[up, series(EXPIRY, `${DAY}+0x30 ${90 * DAY}+0x30`)]],
};

async function check(t, pod, file, cases) {
  t.matchStrict(await pod.spawn(['promtool', 'check', 'rules', file]).done, { code: 0, stdout: '3 rules found' });
  const tests = Object.entries(cases).map(([name, [input_series, alert]]) => ({
    name,
    interval: '1m',
    input_series,
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '40m',
        exp_samples: alert ? [{ labels: `{alertname="EpitaphWebhook${alert}"}`, value: 1 }] : [],
      },
    ],
  }));
  writeFileSync(join(pod.dir, 'tests.json'), JSON.stringify({ rule_files: [file], tests }));
  const { code, stdout, stderr } = await pod.spawn(['promtool', 'test', 'rules', 'tests.json']).done;
  t.equal(code, 0, `each alert fires when it should, and only then: ${stdout}${stderr}`);
}

t.test('the rule file', needsProgram('promtool'), (t) => check(t, createPod(t), ALERTS, CASES));

t.test("the chart's PrometheusRule", needs(needsProgram('promtool'), needsProgram('helm')), async (t) => {
  const pod = createPod(t);
  const values = '--set=image.repository=epitaph,metrics.prometheusRule=true';
  const { stdout } = await pod.spawn(['helm', 'template', CHART, '--namespace=ours', values]).done;
  const { spec } = objectsOf(stdout).find(({ kind }) => kind === 'PrometheusRule');
  writeFileSync(join(pod.dir, 'rules.json'), JSON.stringify(spec));
  const others = [series(INFO, '1+0x60', '', 'theirs'), series(EXPIRY, '1+0x60', '', 'theirs')];
  await check(t, pod, 'rules.json', { ...CASES, 'only another release is there': [others, 'Down'] });
});
