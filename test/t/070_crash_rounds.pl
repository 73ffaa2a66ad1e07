# Each kind of crash, under load.
use strict;
use warnings;

use Test::More;
use TopicsCrash qw(crash_rounds);

crash_rounds(7);
done_testing();
