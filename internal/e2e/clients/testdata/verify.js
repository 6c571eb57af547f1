// Prints, for each secret, whether the Standard Webhooks library verifies a request with it. No code of ours takes part.
import { Webhook, WebhookVerificationError } from 'standardwebhooks';

const { posts, secrets } = JSON.parse(process.argv[2]);

function verifies({ body, headers }, secret) {
  try {
    return new Webhook(secret).verify(body, Object.fromEntries(new Headers(headers))).type === 'transfers';
  } catch (error) {
    if (error instanceof WebhookVerificationError) return false;
    throw error;
  }
}

for (const post of posts) console.log(Object.keys(secrets).filter((name) => verifies(post, secrets[name])).join(' '));
