package job

import "github.com/streamer/streamer/internal/volume"

func (p *Plan) volumes() []volume.Volume { return nil }
