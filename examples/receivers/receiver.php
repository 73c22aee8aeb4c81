<?php

// Run `php -S 127.0.0.1:8000 receiver.php`. It checks the signature itself, so it needs no package.
// Set WEBHOOK_FORWARD_SECRET to the same value as in the gateway.

declare(strict_types=1);

$key = base64_decode(substr((string) getenv('WEBHOOK_FORWARD_SECRET'), strlen('whsec_')), true);
$id = $_SERVER['HTTP_WEBHOOK_ID'] ?? '';
$timestamp = (int) ($_SERVER['HTTP_WEBHOOK_TIMESTAMP'] ?? 0);
$signatures = explode(' ', $_SERVER['HTTP_WEBHOOK_SIGNATURE'] ?? '');
$body = (string) file_get_contents('php://input');

$expected = 'v1,' . base64_encode(hash_hmac('sha256', "$id.$timestamp.$body", (string) $key, true));
$matches = array_filter($signatures, fn (string $signature): bool => hash_equals($expected, $signature));
if (!$key || !$matches || abs(time() - $timestamp) > 300) {
    http_response_code(401);
    exit;
}

// With display_errors on, PHP would answer 200 after an exception, and the event would be lost.
http_response_code(500);

// Do your work here. An event can come again, and then has the same webhook-id.
error_log("event $id has " . strlen($body) . ' bytes');
http_response_code(204);
