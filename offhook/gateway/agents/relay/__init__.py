"""The agent for apps that implement Twilio's ConversationRelay protocol."""
