//! Bundles, and with them the images that they share with cache entries.

#![no_main]

use cuda_rt_compile::Bundle;
use twox_hash::XxHash3_128;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // No mutation would get past the checksum, so it is made right.
    let mut bytes = bytes.to_vec();
    if let Some((body, checksum)) = bytes.split_last_chunk_mut() {
        *checksum = XxHash3_128::oneshot(body).to_le_bytes();
    }
    if let Ok(bundle) = Bundle::from_bytes(&bytes) {
        assert_eq!(Bundle::from_bytes(&bundle.to_bytes()).unwrap(), bundle);
        Bundle::default().merge(bundle);
    }
});
